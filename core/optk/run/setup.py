"""From a plan to what the loop needs: a trainer, and its workload."""

from optk.data.order import Curriculum, Order
from optk.events import Job, Note, Progress
from optk.model.network import Network
from optk.optim.schedules import lr_factor
from optk.run.curriculum import easiest_first
from optk.run.new_head import first_classifier
from optk.run.plan import Plan
from optk.tasks.task import watched_metric
from optk.training.checkpoints import Checkpoint
from optk.training.hardware import free_memory
from optk.training.loop import Workload
from optk.training.trainer import Trainer


def make_trainer(plan: Plan, checkpoint: Checkpoint | None = None) -> Job[Trainer]:
    recipe = plan.recipe
    free_memory(plan.device)
    weights = yield from plan.start.read_weights(recipe.task)
    network = Network(plan.start.architecture, recipe.task.head)
    new = network.heads_lacking(weights) if weights else []
    if new:
        yield Note(f"The body of {recipe.model.name} gets a new head: {', '.join(new)}.")
    init_std = recipe.model.init_std * recipe.model.width_factor(network.architecture.hidden)
    network.fill(weights, recipe.seed, init_std, recipe.model.zero_init)
    if "classifier" in new:
        first = yield from first_classifier(plan, network.state_dict())
        network.load_state_dict(first, strict=False)
    noise = recipe.extras.gradient_noise
    trainer = Trainer(
        network, plan.task, plan.device, recipe.train, recipe.optimizer, recipe.seed, noise
    )
    if checkpoint:
        trainer.restore(checkpoint.tensors("optimizer"), checkpoint.state)
    if recipe.train.compile:
        yield Progress("Compiling")
        trainer.compile()
        yield Progress("Compiling", 1, 1)
        yield from trainer.take_notes()
    return trainer


def make_workload(plan: Plan, checkpoint: Checkpoint | None = None) -> Job[Workload]:
    assert plan.splits.train is not None
    recipe, size = plan.recipe, plan.batch_size
    order = Order(len(plan.splits.train), size, recipe.seed, recipe.train.order == "shuffled")
    if settings := recipe.extras.curriculum:
        ranked = checkpoint.ranking() if checkpoint else None
        ranked = (yield from easiest_first(plan)) if ranked is None else ranked
        order = Curriculum(ranked, size, recipe.seed, settings, plan.steps)

    peak_lr = recipe.optimizer.lr * recipe.model.width_factor(plan.start.architecture.hidden)

    def learning_rate(step: int) -> float:
        return peak_lr * lr_factor(recipe.schedule, step, plan.steps)

    stopping = recipe.extras.early_stopping
    return Workload(
        splits=plan.splits,
        order=order,
        steps=plan.steps,
        seed=recipe.seed,
        learning_rate=learning_rate,
        eval_task=plan.task,
        metric=watched_metric(plan.task, recipe),
        patience=stopping.patience if stopping else None,
        scores_start=recipe.task.pretraining and bool(recipe.model.pretrained),
    )
