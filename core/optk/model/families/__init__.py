"""The families of models that optk loads, by their model_type in config.json."""

from optk.model.families.bert import BERT
from optk.model.families.distilbert import DISTILBERT
from optk.model.families.electra import ELECTRA
from optk.model.families.family import Family
from optk.model.families.gpt1 import GPT1
from optk.model.families.gpt2 import GPT2
from optk.model.families.gpt_neox import GPT_NEOX
from optk.model.families.jina import JINA
from optk.model.families.modernbert import MODERNBERT
from optk.model.families.qwen3 import QWEN3
from optk.model.families.roberta import CAMEMBERT, ROBERTA, XLM_ROBERTA

FAMILIES: dict[str, Family] = {
    "bert": BERT,
    "roberta": ROBERTA,
    "xlm-roberta": XLM_ROBERTA,
    "camembert": CAMEMBERT,
    "distilbert": DISTILBERT,
    "electra": ELECTRA,
    "modernbert": MODERNBERT,
    "jina_embeddings_v3": JINA,
    "openai-gpt": GPT1,
    "gpt2": GPT2,
    "gpt_neox": GPT_NEOX,
    "qwen3": QWEN3,
}
