import tinygpu

from bench_suite import Timed, benchmark


def activations(xp):
    return xp.sin(xp.arange(256 * 512, dtype="float32")).reshape(256, 512)


@benchmark("tinygpu/softmax")
def softmax(xp):
    x = activations(xp)
    return Timed(
        lambda: tinygpu.softmax(xp, x), check=lambda result: xp.allclose(result.sum(axis=-1), 1)
    )


@benchmark("tinygpu/layer_norm")
def layer_norm(xp):
    x = activations(xp)
    return lambda: tinygpu.layer_norm(xp, x)


@benchmark("tinygpu/moving_average/{window}", window=[8, 512])
def moving_average(xp, window):
    x = activations(xp).ravel()
    return lambda: tinygpu.moving_average(xp, x, window)
