import torch

from bench_suite import Timed, benchmark


@benchmark("attention/{length}", gpu_only=True, length=[512, 2048])
def attention(xp, length):
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 4, 16, length, 64, device="cuda", dtype=torch.float16)
    return Timed(
        lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v),
        check=lambda out: out.isfinite().all(),
        operations=4 * 4 * 16 * length**2 * 64,
    )
