"""Which releases of PyTorch the package works with, and which one its labels were verified on."""

import re

VERIFIED = "2.11.0"
VERIFIED_CUDA, VERIFIED_CUDNN = "13.0", 91900
OLDEST, NEWEST = (2, 11), (2, 16)


def is_supported(version: str) -> bool:
    return OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:2])) <= NEWEST


def refusal(version: str) -> str:
    oldest, newest = (".".join(map(str, release)) for release in (OLDEST, NEWEST))
    return (
        f"Tenon works with PyTorch {oldest} to {newest}, and this is {version}. Its results are "
        f"verified against {VERIFIED}: pip install torch=={VERIFIED}"
    )
