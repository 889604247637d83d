"""Finds the answer in a chat reply. Whatever reads a reply reads it through `answer_in`."""

from __future__ import annotations

import re

from llmguide.core import Completion

MAX_CHARACTERS = 100_000

_FLAGS = re.IGNORECASE | re.MULTILINE
_HARMONY_FINAL = (
    r"(?:<\|end\|>\s*)?(?:<\|start\|>assistant\s*)?<\|channel\|>final[^\n]{0,40}?<\|message\|>"
)
_SOLAR_FINAL = r"(?:<\|end\|>\s*<\|begin\|>assistant)?<\|content\|>"


def _tags(stem: str) -> tuple[str, str]:
    """As in <think>, <seed:think>, [THINK], ◁think▷ and <|begin_of_thought|>, and their ends."""
    name = rf"(?:\w{{1,20}}[:_▁ -]){{0,2}}{stem}\w{{0,12}}"
    left, right = r"[<\[◁][|｜]?", r"[|｜]?[>\]▷]"  # noqa: RUF001
    end = rf"{left}(?:/{name}|end[_▁ ]{name}|{name}[_▁ ]end){right}"
    return rf"(?!{end}){left}{name}(?: \w+=[^<>\n]{{0,200}})?{right}", end


_STEMS = ("think", "thought", "reason", "reflect", "analysis", "scratch", "monologue")
_THOUGHTS = (
    (r"<\|channel\|>\s*(?:analysis|commentary)", _HARMONY_FINAL),  # gpt-oss
    (r"\A\s*(?-i:analysis(?=[A-Z]))", "assistantfinal"),  # gpt-oss, less its special tokens
    (r"<\|channel>", r"<channel\|>"),  # Gemma
    ("<unused94>", "<unused95>"),  # MedGemma
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    ("^here(?: is|'s) my thought process:", "here(?: is|'s) my response:"),  # Granite
    (r"^thinking\.\.\.$", r"\.\.\.done thinking\."),  # Ollama
    (r"<details[^<>]{0,80}(?:>\s*<summary>)?(?:reason|think|thought)", "</details>"),
    *map(_tags, _STEMS),
)
_MARKS = {
    **{f"start{number}": start for number, (start, _) in enumerate(_THOUGHTS)},
    "fence": r"^```(?:think|thought|reason)\w*",
    "answer": rf"{_HARMONY_FINAL}|{_SOLAR_FINAL}|<(?:final_?)?(?:answer|response|output|solution)>"
    r"|<\|(?:start|begin_of)_(?:response|text|solution|answer|box)\|>"
    r"|\[(?:begin final response|answer)\]",
    "end": "|".join(end for _, end in _THOUGHTS),
    "answered": r"</(?:final_?)?(?:answer|response|output|solution)>"
    r"|<\|end_(?:of_)?(?:response|solution|answer|box)\|>|\[(?:end final response|/answer)\]",
    "own": r"(?:<\|(?:im_start|start|start_header_id)\|>|<start_of_turn>|<\|turn>)"
    r"(?:assistant|model)(?:<\|end_header_id\|>)?|<[|｜]assistant[|｜]>"  # noqa: RUF001
    r"|^[ #*]{0,8}assistant\**:\**",
    "token": r"<[|｜][\w▁]{0,20}?(?:end|eo[mst]|start|user|system|turn|call)[\w▁]{0,20}[|｜]?>"  # noqa: RUF001
    r"|<(?:start_of_turn|end_of_turn|turn\|?|eos|/s|/?seed:[be]os)>|\[/?INST\]",
    "speaker": r"^[ #*]{0,8}(?:user|human)\**:|^### (?:instruction|human|user)\b"
    r"|(?<=[.!?)] )(?-i:User|USER):",
    "noise": r"<[|｜][\w▁]{1,40}[|｜]>|<(?:s|bos|pad|unk)>",  # noqa: RUF001
}
_MAY_START = r"^(?=.)|(?=[<\[◁][^<\[\n]{1,240}?[>\]▷]|assistantfinal|here|user:|\.\.\.done)"
"""Only for speed."""

_NAMED = "|".join(f"(?P<{kind}>{mark})" for kind, mark in _MARKS.items())
_MARK = re.compile(f"(?:{_MAY_START})(?:{_NAMED})", _FLAGS)
_ENDS = {f"start{n}": re.compile(end, _FLAGS) for n, (_, end) in enumerate(_THOUGHTS)}
_ENDS["fence"] = re.compile("^```", _FLAGS)
_ANSWER = re.compile(f"(?={_MARKS['answer']})", _FLAGS)
_PREFACE = re.compile(r"\s*(?:ok|okay|sure|alright|hmm|let me|let's)\b[^\n]*\s*", re.IGNORECASE)

_LABEL = r"(?:^[ \t#*>{{-]{{0,12}}|{})\"?(?:{})[*\"]{{0,3}}(?::\**|[ \t]*$)"
_REASONS = re.compile(
    _LABEL.format(
        r"(?<=, )(?=\")",
        "(?:my |chain.of.)?(?:thoughts?|thinking|reasons?|reasoning|rationale|analysis|explanation)"
        "(?: process| steps)?",
    ),
    _FLAGS,
)
_ANSWER_LABEL = re.compile(
    _LABEL.format(
        r"(?<=[.,!?] )",
        "(?:(?:so|here is|here's|the|my|final|next),? ){0,4}"
        "(?:answer|response|reply|plan|action|step|steps|verdict|choice|goals|operators)(?: is)?",
    ),
    _FLAGS,
)
_PARAGRAPH_END = re.compile(r"\n[ \t]*\n")


def answer_in(reply: Completion, *, with_reasons: bool = False) -> str | None:
    """What a reply says outside its thoughts, up to where its own turn ends.

    It is None if the reply was cut off before that. Such text can be a thought with no mark at
    all, since a chat template may open the thought itself.

    Args:
        reply: As the model gave it.
        with_reasons: Keep what stands under a plain label such as "Reasoning:".
    """
    text, ended = _first_turn(reply.text.lstrip("\ufeff").replace("\r\n", "\n"))
    if reply.cut_off and not (ended and text.strip()):
        return None
    text = text[:MAX_CHARACTERS]
    return (text if with_reasons else _without_reasons(text)).strip()


def first_line(reply: Completion) -> str:
    """Of the answer, less a code fence, or the label that ends a thought. It may be empty."""
    text = answer_in(reply) or ""
    label = None if reply.text.lstrip().startswith(text) else _ANSWER_LABEL.match(text)
    if label and text[label.end() :].strip():
        text = text[label.end() :]
    lines = (line.strip() for line in text.split("\n") if not re.fullmatch(r"\s*```\w*\s*", line))
    return next(filter(None, lines), "")


def opened_thought(prompt: str) -> str:
    """The mark with which a chat template's text ends, if that opens a thought."""
    for mark in _MARK.finditer(tail := prompt.rstrip()[-40:]):
        if mark.lastgroup in _ENDS and mark.end() == len(tail):
            return mark[0]
    return ""


def _first_turn(text: str) -> tuple[str, bool]:
    """Its text outside thoughts, and whether another turn follows."""
    at, answering = 0, False
    said: list[str] = []
    marks = (each for each in _MARK.finditer(text) if each.lastgroup in (*_ENDS, "end", "token"))
    if (first := next(marks, None)) and first.lastgroup == "end":
        at = first.end()  # The chat template opened this thought.
    while mark := _MARK.search(text, at):
        if (before := text[at : mark.start()]).strip():
            said.append(before)
        kind, at = mark.lastgroup, mark.end()
        if kind in _ENDS:
            if len(said) == 1 and _PREFACE.fullmatch(said[0]):
                said = []
            end = _ENDS[kind].search(text, at) or _ANSWER.search(text, at)
            if end is None:
                return "\n".join(said), False
            at = end.end()
        elif kind in ("token", "speaker") or (kind == "own" and said):
            return "\n".join(said), True
        elif kind == "answered" or (kind in ("answer", "end") and answering):
            return "\n".join(said), False
        elif kind in ("answer", "end"):
            said, answering = [], kind == "answer"
    return "\n".join([*said, text[at:]]), False


def _without_reasons(text: str) -> str:
    """Reasons reach to the next label of an answer. With none, they are a line or a paragraph."""
    kept, at, labelled = "", 0, True
    while label := _REASONS.search(text, at):
        kept, at = kept + text[at : label.start()], label.end()
        line = text[at:].partition("\n")[0]
        if labelled and (answer := _ANSWER_LABEL.search(text, at)):
            at = answer.start()
            continue
        labelled = False
        if line.strip() and kept.strip():
            at += len(line)
        elif line.strip() and (end := _PARAGRAPH_END.search(text, at)):
            at = end.end()
        else:
            return kept
    return kept + text[at:]
