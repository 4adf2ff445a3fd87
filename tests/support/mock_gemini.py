"""Gemini's generateContent API."""

import base64

from tests.support.mock_server import MockServer, digest, require

_BYPASS = "skip_thought_signature_validator"


class GeminiServer(MockServer):
    """Signs the first call of each reply, and wants that signature back throughout the current turn.

    LangChain fills a missing signature with a value that skips the check. That is accepted only with `bypass=True`,
    since for Gemini's own replies it means that reasoning was lost.
    """

    def __init__(self, *args, bypass=False, **options):
        super().__init__(*args, **options)
        self._bypass = bypass or not self.reasoning
        self._signed = set()

    def model(self, **options):
        from langchain_google_genai import ChatGoogleGenerativeAI

        defaults = {"model": "gemini-3.1-pro-preview", "max_retries": 1, "vertexai": False}
        return ChatGoogleGenerativeAI(base_url=self.url, api_key="unused", **defaults | options)

    def units(self, body):
        return [body.get("tools", []), body.get("systemInstruction"), *body["contents"]]

    def check(self, body):
        contents = body["contents"]
        require(contents[-1]["role"] == "user", "the last turn must be the user's")
        waiting, role, unsigned = [], None, False
        for content in contents:
            parts = content.get("parts")
            require(parts and any(value for part in parts for value in part.values()), "parts must not be empty")
            answers = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
            require(answers == waiting, f"function calls {waiting} were answered by {answers}")
            calls = [part for part in parts if "functionCall" in part]
            require(not calls or role == "user", "a function call must follow a user turn or a function response")
            for signature in filter(None, (part.get("thoughtSignature") for part in parts)):
                require(signature in self._signed or self._skips(signature), "corrupted thought signature")
            if content["role"] == "user" and not answers:
                unsigned = False
            elif calls:
                unsigned = unsigned or not calls[0].get("thoughtSignature")
            waiting, role = [part["functionCall"]["name"] for part in calls], content["role"]
        require(not unsigned, "a function call is missing a thought_signature")

    def _skips(self, signature):
        return self._bypass and signature in (_BYPASS, base64.urlsafe_b64encode(_BYPASS.encode()).decode())

    def overflow(self, tokens):
        return f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({self.window})."

    def error(self, message):
        return {"error": {"code": 400, "status": "INVALID_ARGUMENT", "message": message}}

    def answer(self, request, reply, thought):
        calls = [{"functionCall": {"id": c["id"], "name": c["name"], "args": c["args"]}} for c in reply.tool_calls]
        parts = [{"text": reply.text}, *calls] if reply.text or not calls else list(calls)
        if thought:
            signature = digest(self.url, thought)
            self._signed.add(signature)
            (calls or parts)[0]["thoughtSignature"] = signature
            parts.insert(0, {"text": thought, "thought": True})
        return {
            "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "modelVersion": "gemini-3.1-pro-preview",
            "usageMetadata": {
                "promptTokenCount": request.tokens,
                "cachedContentTokenCount": request.cached,
                "candidatesTokenCount": 10,
                "totalTokenCount": request.tokens + 10,
            },
        }

    def events(self, answer):
        yield answer
