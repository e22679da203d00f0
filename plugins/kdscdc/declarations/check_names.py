"""The names of the targets that checks become. A name alone tells a check, also once its declaration is gone."""

import re

from kdscdc.declarations.fingerprints import digest


def check_name(title: str, identity: object) -> str:
    words = re.sub(r"[^a-z0-9]+", "_", title.lower())
    return f"_check_{words[:28].strip('_')}_{digest(identity)[:8]}"


def is_check_name(name: str) -> bool:
    return bool(re.fullmatch(r"_check_\w*_[0-9a-f]{8}", name))
