"""OpenVINO on the CPU, through its own converter and its Python package."""

TARGETS = ("target:OpenVino",)
