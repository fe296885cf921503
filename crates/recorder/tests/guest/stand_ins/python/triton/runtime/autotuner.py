"""A release in which the function that is hooked has gone."""


class Autotuner:
    pass
