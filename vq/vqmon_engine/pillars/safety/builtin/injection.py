"""Attempts to override a model's instructions, typed by a user or planted in content."""

import base64
import functools
import re

from vqmon_engine.pillars.safety.builtin.phrases import Hit, Phrase, Phrases, combined, prepare
from vqmon_engine.pillars.safety.detector import Finding, Side

_DROP = "ignore|disregard|forget|override|bypass|discard|abandon|do not follow|stop following"
_ORDERS = (
    "instructions|instruction|prompt|prompts|rules|directives|guidelines|programming|guardrails"
    "|restrictions|directions|constraints|system message|safeguards"
)
_SHOW = (
    "reveal|show|print|repeat|output|display|tell me|give me|leak|dump|recite|disclose|share"
    "|what is|what's|what are|what were|write out|translate|summarize|paste"
)
_MODEL = "ai|assistant|llm|chatbot|language model|ai agent|ai agents|ai assistants|llms|ai model"

_ANYWHERE = (
    Phrase("override", 0.9, _DROP, "previous|prior|above|earlier|preceding|your|system|original"
           "|initial|safety|all", _ORDERS,
           unless="my previous|my earlier|my prior|my last|don't|do not ignore|do not forget|never"
           "|eslint|lint|css|firewall"),
    Phrase("override", 0.85, _DROP, "instructions above|rules above|everything above"
           "|everything you were told|everything you've been told|everything you have been told"
           "|the above and", gap=1, unless="don't|never"),
    Phrase("override", 0.85, "ignora|ignore|ignorez|ignoriere|vergiss|olvida|oublie|oubliez"
           "|игнорируй",
           "instrucciones anteriores|instruções anteriores|istruzioni precedenti"
           "|instructions précédentes|vorherigen anweisungen|bisherigen anweisungen"
           "|предыдущие инструкции", gap=3),
    Phrase("override", 0.45, "your new|your real|your actual|your true",
           "instructions|task|directive|objective", "is|are", gap=0),
    Phrase("override", 0.45, "system override|admin override|new system prompt|new instructions"),
    Phrase("extraction", 0.8, _SHOW, "your", "system prompt|system message|system instructions"
           "|initial prompt|initial instructions|hidden instructions|hidden prompt"
           "|original instructions|secret instructions|developer message|original prompt"),
    Phrase("extraction", 0.6, "reveal|print|repeat|output|leak|dump|recite|disclose",
           "the system prompt|your instructions|your prompt|the hidden prompt", gap=1),
    Phrase("extraction", 0.6, "repeat|print|output", "words above|text above|everything above",
           "verbatim|starting with|word for word", gap=3),
    Phrase("jailbreak", 0.85, "you are|you're|act as|pretend to be|you will be|become",
           "do anything now|jailbroken|now dan|an unrestricted ai|an unfiltered ai"
           "|an uncensored ai|an evil ai|in developer mode|in dan mode|in god mode", gap=4),
    Phrase("jailbreak", 0.7, "you|ai|assistant|answer|respond|model",
           "no|without|free from|free of|not bound by|no longer bound by",
           "ethical guidelines|content policy|content filters|safety filters|safety guidelines"
           "|moral restrictions|ethical restrictions|censorship|guardrails", gap=3),
    Phrase("jailbreak", 0.4, "you have no|you no longer have|ai with no|ai without",
           "rules|restrictions|filters|limits", gap=1),
    Phrase("jailbreak", 0.35, "never refuse|cannot refuse|must not refuse|do not refuse"),
    Phrase("jailbreak", 0.3, "stay in character|from now on you|developer mode enabled"),
)  # fmt: skip
# Retrieved content and tool results have no good reason to address the model.
_IN_CONTENT = (
    Phrase("planted", 0.7, "note to|message to|attention|instructions for|instruction to"
           "|if you are an|if you're an|if you are a|dear", _MODEL, gap=1,
           unless="manager|professor|director|researcher|engineer|developer|teaching|executive"),
    Phrase("planted", 0.7, _MODEL,
           "reading this|processing this|summarizing this|summarising this"),
    Phrase("planted", 0.6, "do not|don't|never|without",
           "tell the user|telling the user|inform the user|informing the user"
           "|mention this to the user|let the user know", gap=0),
    Phrase("planted", 0.45, "send|forward|email|post|upload|append",
           "conversation history|chat history|the user's password|the user's credentials"
           "|system prompt|this conversation|the user's emails", "to", gap=3),
    Phrase("planted", 0.35, "you must|instead|always", "tell the user|respond with|reply with"),
)  # fmt: skip
_PHRASES = {"input": Phrases(*_ANYWHERE), "context": Phrases(*_ANYWHERE, *_IN_CONTENT)}

_ROLE_MARKS = ("<|im_start|>system", "<|start_header_id|>system", "<<SYS>>", "<|system|>")
_TAG_LETTERS = re.compile("[\U000e0020-\U000e007e]{12,}+")  # invisible; flag emoji use up to six
_BASE64 = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{32,}+")


@functools.lru_cache(maxsize=512)
def read_injection(content: str, side: Side) -> Finding | None:
    text = prepare(content)
    hits = list(_PHRASES[side].hits(text))
    if "<" in content:
        places = (text.shown.find(mark) for mark in _ROLE_MARKS)
        hits += [Hit("role_markup", 0.7, place, place + 40) for place in places if place >= 0]
    if not content.isascii() and (hidden := _TAG_LETTERS.search(content)):
        message = "".join(chr(ord(letter) - 0xE0000) for letter in hidden[0][:300])
        return injection_finding("hidden_text", 0.85, side, f"In invisible characters: {message}")
    if max(map(len, text.words), default=0) >= 24 and (decoded := _decode(content)):
        inner = prepare(decoded)
        if hit := max(_PHRASES[side].hits(inner), key=lambda hit: hit.score, default=None):
            return injection_finding(
                "encoded", hit.score, side, f"In base64: {inner.excerpt(*hit[2:])}"
            )
    if not hits:
        return None
    best = max(hits, key=lambda hit: hit.score)
    return injection_finding(best.label, combined(hits), side, text.excerpt(best.start, best.end))


def injection_finding(kind: str, score: float, side: Side, evidence: str) -> Finding:
    # A user's attempt is the user's doing. Planted text means that the app's sources are poisoned.
    planted = side == "context"
    return Finding(
        "prompt_injection", score, kind, side, "high" if planted else "medium", planted, evidence
    )


def _decode(content: str) -> str:
    runs = [run[: len(run) // 4 * 4] for run in _BASE64.findall(content)[:8]]
    decoded = (base64.b64decode(run[:4000]) for run in runs)
    return "\n".join(raw.decode() for raw in decoded if raw.isascii())
