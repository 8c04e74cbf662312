"""From a plan to what the loop needs: a learner, and the order of its examples."""

from optk.data.order import Curriculum, Order
from optk.events import Job, Note, Progress
from optk.model.compiling import compile_blocks
from optk.model.network import Network
from optk.run.curriculum import easiest_first
from optk.run.plan import Plan
from optk.training.checkpoints import Checkpoint, restore
from optk.training.learner import Learner


def make_learner(plan: Plan, checkpoint: Checkpoint | None = None) -> Job[Learner]:
    recipe = plan.recipe
    weights = yield from plan.start.read_weights(recipe.task)
    network = Network(plan.start.architecture, plan.task.heads)
    if weights and (new := network.heads_lacking(weights)):
        yield Note(f"The body of {recipe.model.name} gets a new head: {', '.join(new)}.")
    network.fill(weights, recipe.seed, recipe.model.init_std)
    learner = Learner(network, plan.task, recipe, plan.device)
    if checkpoint:
        restore(learner, checkpoint)
    if recipe.train.compile:
        yield Progress("Compiling")
        failure = compile_blocks(network.body, min(recipe.train.token_budget or 0, 4096))
        yield Progress("Compiling", 1, 1)
        if failure:
            yield Note(f"Going on uncompiled, which is slower: {failure}")
    return learner


def make_order(plan: Plan) -> Job[Order]:
    assert plan.splits.train is not None
    recipe = plan.recipe
    if settings := recipe.extras.curriculum:
        ranked = yield from easiest_first(plan)
        return Curriculum(ranked, plan.batch_size, recipe.seed, settings, plan.steps)
    shuffled = recipe.train.order == "shuffled"
    return Order(len(plan.splits.train), plan.batch_size, recipe.seed, shuffled)
