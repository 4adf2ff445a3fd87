"""The words in which tools report trouble, in nine languages. All patterns are for lower-case text."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Block:
    """A kind of obstacle that a plain retry does not remove."""

    kind: str
    rules_out: str
    pattern: re.Pattern[str]


def _any(*rows: str) -> str:
    return "|".join(rows)


# The first match decides the kind, so the specific stand before the general.
BLOCKS = (
    Block(
        "refusal",
        "asking again unless the user says so",
        re.compile(
            _any(
                r"user (?:has )?(?:rejected|denied|declined|refused|doesn't want|does not want|did not approve)",
                r"(?:rejected|denied|declined|refused|vetoed) by (?:the |a |an )?(?:user|reviewer|operator|human)",
                r"用户(?:已)?拒绝|ユーザー.{0,12}拒否|사용자가.{0,12}거부|usu[aá]rio (?:rechaz|recus|rejeit)",
                r"utilisateur a refus|benutzer.{0,20}abgelehnt|пользователь отклонил",
            )
        ),
    ),
    Block(
        "quota",
        "more of the same until the limit is raised or resets",
        re.compile(
            _any(
                r"quota|rate.?limit(?:ed| ?exc| ?reach|_|error)|too many requests|limit.{0,30}(?:exceeded|reached)",
                r"(?:exceed|reached).{0,50}(?:limit|maximum|allowance|budget|cap\b)|resource.?exhausted|no space left",
                r"insufficient.?(?:funds|balance|credit|capacity|storage)|out of credits|payment required|disk (?:is )?full",
                r"(?:credits?|budget|allowance|balance).{0,20}(?:exhausted|used up|too low|depleted|not enough)",
                r"配额|配額|额度|限额|超出.{0,8}限制|余额不足|空间不足|クォータ|上限|残高不足|容量.{0,3}不足|할당량|한도|잔액.{0,2}부족",
                r"cuota|\bcota\b|l[ií]mite.{0,30}(?:exced|alcanz|atin|super|dépass|attein)|saldo insuficiente",
                r"kontingent|limit.{0,20}(?:überschritten|erreicht)|квот[аыу]|лимит|недостаточно (?:средств|места)",
            )
        ),
    ),
    Block(
        "auth",
        "retrying with the same credentials",
        re.compile(
            _any(
                r"unauthenticated|unauthori[sz]ed|authenticat\w*.?(?:failed|failure|required|error)|not logged in",
                r"(?:invalid|expired|revoked|bad|missing|incorrect|locate).{0,16}(?:credential|api.?key|access.?token)",
                r"(?:token|key|credentials?|certificate|licen[cs]e|password|subscription|trial|session)\b.{0,40}"
                r"(?:expired|revoked)|expiredtoken|login (?:failed|required)|must be logged in|certificate verify failed",
                r"认证失败|验证失败|未授权|未登录|已过期|認証.{0,4}(?:失敗|エラー|必要)|有効期限|인증.{0,4}(?:실패|필요)|만료",
                r"no autorizad|não autorizad|non autoris|nicht autorisiert|не авторизован|caducad|expirad|a expiré",
                r"(?:autentica|authentifi)\w+ (?:fall|falh|fehl|a échou|requ)|abgelaufen|аутентификаци|ист[её]к",
            )
        ),
    ),
    Block(
        "protected",
        "changing this resource while it is protected",
        re.compile(
            _any(
                r"read.?only (?:file|mode|trans|repl|data|acc|volume|mount)|(?:is|are|mounted) read.?only|\berofs\b",
                r"protected (?:branch|tag|resource|environment)|(?:is|are|write.)\s?protected|(?:deletion|termination).?protect",
                r"\bfrozen\b|\bfreeze\b|immutable|legal hold|(?:is|are|been|was) (?:locked|archived|sealed|suspended)",
                r"(?:is|are|been|was) (?:disabled|deactivated|retired|decommissioned|discontinued)|hook declined",
                r"只读|唯讀|受保护|冻结|凍結|锁定|已停用|読み取り専用|保護され|ロックされ|읽기 전용|보호된|동결|잠겨",
                r"s[oó]lo lectura|somente leitura|lecture seule|schreibgeschützt|только для чтения",
                r"protegid[ao]|protégée?\b|congelad|gesperrt|eingefroren|защищ[её]н|заморожен",
            )
        ),
    ),
    Block(
        "permission",
        "retrying without other permissions",
        re.compile(
            _any(
                r"denied|forbidden|not permitted|not authori[sz]ed|\beacces\b|\beperm\b|permissionerror|are you root",
                r"(?:insufficient|missing|lacks?|no|not have|n't have|requires?|needs?) .{0,30}(?:permission|privilege|scope)",
                r"must be (?:root|owner|superuser|an admin)|not in the sudoers|not have access|not accessible by",
                r"权限|權限|拒绝访问|无权|権限|アクセス.{0,3}拒否|許可.{0,3}(?:ありません|されていません)|권한|접근.{0,3}거부",
                r"denegad|negad[ao]|(?:sin|sem|tiene|tem) permis|(?:accès|permission) (?:refus|non accord|interdit)",
                r"verweigert|keine berechtigung|nicht berechtigt|отказано|доступ запрещ|(?:нет|недостаточно) (?:прав|доступа)",
            )
        ),
    ),
    Block(
        "policy",
        "this action while the rule stands",
        re.compile(
            _any(
                r"(?:by|violates?|against|under|per) .{0,40}polic(?:y|ies)|policy.?(?:violation|forbids|prohibits|requires)",
                r"not allowed|disallowed|prohibited|blocked (?:by|for|due|until)|(?:is|was|been) (?:blocked|banned)",
                r"requires? .{0,30}(?:approv|sign-off)|approval (?:is )?required|not (?:on|in) the (?:allow|white).?list",
                r"not eligible|ineligible|embargo|externally.managed|non-refundable",
                r"禁止|不允许|不允許|策略|政策|ポリシー|承認が必要|정책|금지|허용되지",
                r"prohibid|proibid|no (?:está |se )?permit|não (?:é )?permit|bloquead|interdit|bloquée?\b",
                r"verboten|untersagt|nicht (?:erlaubt|zulässig|gestattet)|richtlinie|запрещ|заблокирован|политик",
            )
        ),
    ),
    Block(
        "constraint",
        "this change while the conflict stands",
        re.compile(
            _any(
                r"violates .{0,30}constraint|constraint.{0,40}(?:fail|violat)|integrityerror|duplicate (?:key|entry)",
                r"depends? on it|still (?:referenced|in use)|dependency.?violation|conflicting dependenc|\beresolve\b",
                r"resolutionimpossible|unmet dependenc|no matching (?:distribution|version)|version solving failed",
                r"could not find a version|failed to select a version|unable to (?:resolve dependency|locate package)",
                r"(?:is|are) incompatible|no longer (?:supported|available)|(?:is|are) not supported|requires a different",
                r"违反.{0,12}约束|依赖冲突|不支持|制約.{0,4}違反|サポートされていません|제약 ?조건|지원되지",
                r"viola .{0,20}restri|viole .{0,20}contrainte|verletzt .{0,30}constraint|нарушает ограничение",
            )
        ),
    ),
    Block(
        "missing",
        "using this command until it is installed",
        re.compile(
            _any(
                r"command not found|sh: (?:\d+: )?\S+ not found|not recognized as (?:an internal|the name)",
                r"executable (?:file )?not found|is not installed|not a valid tool|(?:unknown|no such) tool",
                r"未找到命令|找不到命令|不是内部或外部命令|コマンドが見つかりません|명령(?:어)?[을를] 찾을 수 없",
                r"orden no encontrada|comando n[ãa]?o encontrado|commande introuvable|(?:befehl|kommando) nicht gefunden",
                r"команда не найдена",
            )
        ),
    ),
)

PASSING = re.compile(
    r"temporar|transient|try again (?:in|later|shortly)|retry(?:ing)? (?:in|after) \d+ ?(?:ms|s\b|sec)|database is locked"
    r"|assert|time limit|deadline|recursion|稍后|しばらく|잠시 후"
)
"""Signs that an obstacle goes away by itself or is a test's expectation, whatever else the line says."""

TROUBLE = re.compile(
    _any(
        r"error|exception|fail(?:ed|ure|s|ing)?\b|fatal|panic|abort|refus|reject|declined|invalid|illegal|unable to",
        r"cannot|can't|can not|could ?n[o']t|not found|no such|does ?n[o']t exist|timed out|unreachable|unavailable",
        r"not (?:available|enough|valid|been read|unique|match)|unrecogni[sz]ed|unsupported|unexpected|undefined",
        r"segmentation fault|out of memory|killed|conflict|already (?:exists|in use)|unsuccessful|no replacement",
        r"错误|錯誤|失败|失敗|异常|无法|無法|不能|拒绝|找不到|未找到|不存在|没有那个|无效|超时|出错",
        r"エラー|できません|見つかりません|ありません|拒否|無効|タイムアウト|오류|에러|실패|수 없|없습니다|거부|시간 초과",
        r"\berro\b|fall[oó]\b|fallid|falh[ao]|no se (?:pu|enc|ha pod)|no existe|não (?:foi poss|é poss|exist|encontr)",
        r"rechaz|recusad|rejeit|inválid|erreur|échec|échou|impossible|introuvable|aucun fichier|rejet",
        r"fehler|fehlgeschlagen|nicht (?:gefunden|möglich)|(?:kann|konnte) .{0,40}nicht|ungültig|abgelehnt|abgebrochen",
        r"ошибк|сбой|не удал|невозможно|не найден|нет такого|не существует|отклон",
    )
)
"""Words that any failure may use, and that much harmless text uses too."""

HARMLESS = re.compile(
    _any(
        r"\b(?:0|no|zero|without|sin|sem|sans|aucune?|keine|ohne|без|нет) (?:\w+ )?"
        r"(?:error|erro|erreur|fail|fall|falh|échec|fehler|exception|conflict|ошиб)\w*",
        r"(?:error|erro|erreur|fail|fall|falh|échec|fehler|ошиб)\w*\"? ?[:=] ?(?:0\b|none|null|false|\[\]|\"\")",
        r"(?:没有|无|未发现|0 ?个)(?:错误|失败|异常)|(?:错误|失败|失敗|エラー|오류|실패)[:： ]{0,2}0|エラー(?:なし|はありません)|오류 없",
        r"xfail\w*|expected failures?|\d+ expected fail",
    )
)
"""Reports that nothing went wrong, in the words of trouble."""

LABELS = (
    r"error|err|fatal(?: error)?|panic|exception|failure|failed|fail|critical|severe|denied|abort(?:ed)?|erro|erreur|échec"
    r"|fallo|falha|fehler|schwerwiegend|ошибка|сбой|错误|錯誤|致命错误|失败|失敗|异常|エラー|오류|에러|실패"
)
"""What a line of error output starts with."""
