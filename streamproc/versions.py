"""The version of each part of the stored state. See "Changing the format" in docs/state.md."""

VERSIONS = {
    "pipeline": 2,
    "vocabulary": 2,
    "join": 2,
    "error_codes": 1,
    "monitor": 2,
    "blend": 2,
    "miplosc": 2,
    "twcdm": 2,
    "plugin": 2,
}
