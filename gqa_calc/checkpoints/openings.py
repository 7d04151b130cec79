"""Varied starts from which a model writes its own calibration text."""

import random
from collections.abc import Iterator
from itertools import count
from typing import Any

_SUBJECTS = (
    "volcanoes", "the Roman Empire", "jazz", "vaccines", "inflation", "chess", "black holes", "baking bread",
    "the Second World War", "football", "bees", "elections", "Shakespeare", "railways", "climate", "sleep",
    "Japan", "copyright law", "whales", "cinema", "Buddhism", "electricity", "Brazil", "a first job",
    "medieval castles", "genetics", "video games", "the Nile", "painting", "banks", "hurricanes", "India",
    "television", "gardening", "the navy", "philosophy", "pop music", "New York", "airports", "family life",
)  # fmt: skip
_JOBS = (
    "parse a date", "merge two sorted lists", "read a CSV file", "count words", "walk a tree",
    "retry a request", "cache results", "multiply matrices", "validate an address", "copy a folder",
    "handle command-line options", "log errors", "find prime numbers", "query a database",
)  # fmt: skip
_LANGUAGES = ("Python", "Python", "JavaScript", "C", "Java", "Rust", "SQL", "Bash")
_QUESTIONS = (
    "Tell me about {subject}.", "Give three facts about {subject}.", "Write a short story about {subject}.",
    "Who is famous in connection with {subject}, and why?", "What does {subject} have to do with {other}?",
    "Write an email to a friend about {subject}.", "In one sentence, what should I know about {subject}?",
    "Write {language} code to {job}.", "How do I {job} in {language}?",
    "What is {a} times {b}? Show the steps.",
    "Translate into French and Spanish: I have been reading about {subject}.", "请介绍一下 {subject}",
)  # fmt: skip
_DOCUMENTS = (
    "{Subject}\n\nFrom the encyclopedia\n\n", "The history of {subject} begins", "In {year},",
    "Born in {year},", "LONDON, March {a} -", "Abstract. We study {subject}", "Chapter {a}\n\n\"",
    "I never cared for {subject} until",
    "{Subject}: a review\n\nReleased in {year},", "The town of", "On {a} June {year}, the", "According to",
    "Problem {a}. Let", "# {Subject}\n\n| Year |", '{{"id": {a}, "title": "{Subject}",', "Im Jahr {year}",
    '"""Helpers to {job}."""\n\nimport', "import os\nimport sys\n\n\nclass", "    def __init__(self,",
    "# How to {job}\ndef", "// {language}: {job}\n", "#include <", "<!DOCTYPE html>\n",
)  # fmt: skip


def question(tokenizer: Any, words: str) -> list[int]:
    """A user's turn in the model's chat template, up to where the answer begins."""
    turn = [{"role": "user", "content": words}]
    return list(
        tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_dict=True)["input_ids"]
    )


def openings(tokenizer: Any, seed: int) -> Iterator[list[int]]:
    """An endless series. One in three is a question, if the model has a chat template."""
    choose = random.Random(seed)
    for number in count(choose.randrange(1000)):
        subject, other = choose.sample(_SUBJECTS, 2)
        blanks = {
            "subject": subject,
            "Subject": subject[0].upper() + subject[1:],
            "other": other,
            "job": choose.choice(_JOBS),
            "language": choose.choice(_LANGUAGES),
            "year": choose.randint(1750, 2020),
            "a": choose.randint(2, 28),
            "b": choose.randint(2, 99),
        }
        if tokenizer.chat_template and number % 3 == 0:
            yield question(tokenizer, _QUESTIONS[number // 3 % len(_QUESTIONS)].format(**blanks))
        else:
            yield tokenizer(_DOCUMENTS[number % len(_DOCUMENTS)].format(**blanks))["input_ids"]
