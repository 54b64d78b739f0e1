"""The manifests in etc/kubernetes."""

from typing import Any

import yaml

from support.folders import SOURCE

FOLDER = SOURCE / "etc/kubernetes"


def manifests() -> list[Any]:
    """Each call gives new copies."""
    return [document for path in sorted(FOLDER.glob("*.yaml")) for document in yaml.safe_load_all(path.read_text())]


def manifest(kind: str) -> Any:
    [found] = [document for document in manifests() if document["kind"] == kind]
    return found
