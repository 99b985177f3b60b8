"""The names that people give to splits."""

TRAIN, TEST, UNSPLIT = "train", "test", ""

# Validation data has helped to choose a model, so it is never a test.
_SPLIT_OF = {
    **dict.fromkeys(("train", "training", "val", "valid", "validation"), TRAIN),
    **dict.fromkeys(("test", "testing"), TEST),
}


def split_named(name: str) -> str | None:
    return _SPLIT_OF.get(name.strip().lower())
