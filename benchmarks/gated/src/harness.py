"""Every workload's call passes through here, so that one edit changes them all."""


def timed(step):
    def call():
        output = step()
        return output  # noqa: RET504 (changes go between the two lines)

    return call
