"""The benchmark's models, by name: of real sizes, but narrow in channels so that they are cheap."""

from benchmarks.verdicts.models import audio, heads, language, layers, published, vision

MODELS = {
    model.name: model
    for family in (layers, heads, vision, language, audio, published)
    for model in family.MODELS
}
