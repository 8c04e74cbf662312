"""What is learned: each task's examples, heads, loss and metrics."""

from optk.tasks.causal_lm import CAUSAL_LM
from optk.tasks.masked_lm import MASKED_LM, NEXT_SENTENCE
from optk.tasks.question_answering import QUESTION_ANSWERING
from optk.tasks.task import Task

TASKS: dict[str, Task] = {
    "causal-lm": CAUSAL_LM,
    "mlm": MASKED_LM,
    "mlm-nsp": NEXT_SENTENCE,
    "squad": QUESTION_ANSWERING,
}
