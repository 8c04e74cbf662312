"""SetFit, the usual choice for classifying texts from a few examples. It needs `setfit`."""

import tempfile
import time

# SetFit's paper trains on 20 pairs of each kind for every row. The library's default is all
# pairs, which takes seven times as long on 300 rows of 20 classes.
PAIRS_PER_ROW = 20


def setfit_result(model_name, train, test):
    """The accuracy on `test`, and the seconds from loading the model to saving it."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        model = SetFitModel.from_pretrained(model_name)
        settings = TrainingArguments(
            folder, num_iterations=PAIRS_PER_ROW, save_strategy="no", report_to="none"
        )
        Trainer(model, settings, Dataset.from_list(train)).train()
        model.save_pretrained(folder)
        seconds = time.perf_counter() - start
    guesses = model.predict([row["text"] for row in test])
    hits = sum(guess == row["label"] for guess, row in zip(guesses, test, strict=True))
    return {"score": 100 * hits / len(test), "seconds": seconds}
