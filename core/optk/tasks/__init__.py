"""What is learned: each task's examples, heads, loss and metrics."""

from collections.abc import Callable
from typing import Any

from optk.recipe.tasks import TaskSettings
from optk.tasks.language.causal_lm import causal_lm
from optk.tasks.language.masked_lm import masked_lm, next_sentence
from optk.tasks.language.permutation_lm import permutation_lm
from optk.tasks.questions.task import question_answering
from optk.tasks.rows.choice import multiple_choice
from optk.tasks.rows.classification import classification
from optk.tasks.rows.regression import regression
from optk.tasks.rows.tagging import tagging
from optk.tasks.task import Task

# Each function takes the settings class of that name in recipe/tasks.py.
_TASKS: dict[str, Callable[[Any], Task]] = {
    "causal-lm": causal_lm,
    "mlm": masked_lm,
    "mlm-nsp": next_sentence,
    "permutation-lm": permutation_lm,
    "squad": question_answering,
    "squad2": question_answering,
    "classify": classification,
    "similarity": regression,
    "regress": regression,
    "choice": multiple_choice,
    "tag": tagging,
}


def task_for(settings: TaskSettings) -> Task:
    return _TASKS[settings.name](settings)
