"""SQuAD 1.1's exact match and F1 (Rajpurkar et al., 2016)."""

import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence

from optk.data.questions import Question

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def squad_scores(questions: Sequence[Question], predictions: Mapping[str, str]) -> dict[str, float]:
    """Each question counts by its best-matching answer; one without a prediction scores 0."""
    exact = f1 = 0.0
    for question in questions:
        if question.id in predictions:
            predicted = _words(predictions[question.id])
            answers = [_words(answer) for answer in question.answers]
            exact += predicted in answers
            f1 += max(_f1(predicted, answer) for answer in answers)
    return {"exact_match": 100 * exact / len(questions), "f1": 100 * f1 / len(questions)}


def _words(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(predicted: list[str], answer: list[str]) -> float:
    shared = (Counter(predicted) & Counter(answer)).total()
    return 2 * shared / (len(predicted) + len(answer)) if shared else 0.0
