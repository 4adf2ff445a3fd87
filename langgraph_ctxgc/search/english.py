"""What a stemmer does not know about English."""

_STOP_WORDS = """
    a about after again all also am an and any are aren as at be because been before being both but by can could couldn
    did didn do does doesn doing done during each for from had hadn has hasn have haven having he her here hers herself
    him himself his how i if in into is isn it its itself just many me might mine more most much must my myself no nor
    not of on once or other our ours ourselves own please shall she should shouldn so some such than that the their
    theirs them themselves then there these they this those through to too until us very was wasn we were weren what
    when where which while who whom whose why will with would wouldn you your yours yourself
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

# A question says "did she buy" where its answer says "bought".
_IRREGULAR = """
    become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught
    child:children choose:chose,chosen come:came draw:drew,drawn drink:drank drive:drove,driven eat:ate,eaten
    fall:fell,fallen feed:fed feel:felt fight:fought find:found fly:flew,flown foot:feet forget:forgot,forgotten
    freeze:froze,frozen get:got,gotten give:gave,given go:went,gone,goes grow:grew,grown hear:heard hide:hid,hidden
    hold:held hang:hung keep:kept know:knew,known lead:led learn:learnt leave:left lend:lent lose:lost make:made
    man:men mean:meant meet:met mouse:mice pay:paid person:people ride:rode,ridden run:ran say:said see:saw,seen
    sell:sold send:sent shoot:shot sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent stand:stood
    steal:stole,stolen swim:swam take:took,taken teach:taught tell:told think:thought throw:threw,thrown tooth:teeth
    understand:understood wake:woke,woken wear:wore,worn win:won woman:women write:wrote,written
"""
BASE_FORMS = {
    form: base for base, forms in (entry.split(":") for entry in _IRREGULAR.split()) for form in forms.split(",")
}
