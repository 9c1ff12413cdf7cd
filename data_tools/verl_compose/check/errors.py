"""How a fault in a row is reported."""


class Unsound(Exception):
    """What is wrong with a row."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise Unsound(fault)
