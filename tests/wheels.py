"""Releases of a made-up package, `layers`, for pip to install."""

import zipfile


def write_wheel(folder, number, source, needs="pytest"):
    info = f"layers-{number}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: layers\nVersion: {number}\nRequires-Dist: {needs}\n"
    with zipfile.ZipFile(folder / f"layers-{number}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("layers.py", source)
        wheel.writestr(f"{info}/METADATA", metadata)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
