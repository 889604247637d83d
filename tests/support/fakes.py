"""Models with scripted replies, for exact tests of the planners."""

from llmguide.core import Completion, Scores


class Scripted:
    """Chats from a script whose last reply repeats. A reply is a text or a `Completion`."""

    name, can_score = "scripted", False

    def __init__(self, *replies):
        self._replies, self.chats = list(replies), []

    def complete(self, messages, *, max_tokens):
        self.chats.append(list(messages))
        reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        return Completion(reply) if isinstance(reply, str) else reply

    def score(self, prompt, options):
        raise AssertionError("a chat-only model was asked for scores")


class Liking:
    """Scores each option by the first of `words` that it holds."""

    name, can_score = "liking", True

    def __init__(self, *words):
        self._words, self.prompts = words, []

    def complete(self, messages, *, max_tokens):
        raise AssertionError("a scoring model was asked to chat")

    def score(self, prompt, options):
        self.prompts.append(prompt)
        ranks = (
            next((rank for rank, word in enumerate(self._words) if word in option), 9)
            for option in options
        )
        return Scores(tuple(-5.0 * rank for rank in ranks))
