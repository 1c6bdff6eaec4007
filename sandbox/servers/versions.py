"""The minor versions of Kubernetes that the sandbox can run: those that LKE offers and conda-forge has."""

VERSIONS = ("1.31", "1.32", "1.33", "1.34")
DEFAULT_VERSION = "1.34"


def minor_of(version: str) -> str:
    """Returns 1.34 for v1.34.3."""
    return ".".join(version.removeprefix("v").split(".")[:2])


def serves_dra(version: str) -> bool:
    """Whether the version has resource.k8s.io/v1."""
    return tuple(map(int, minor_of(version).split("."))) >= (1, 34)
