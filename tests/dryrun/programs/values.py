"""Checks of computed values, run in one process because starting PyTorch is slow. Prints one JSON object."""

import copy
import json
import sys
import threading
import traceback
import warnings

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.checkpoint import checkpoint

GPU = "cuda:1"


def moved(value, device, dtype=None):
    if isinstance(value, nn.Module):
        return copy.deepcopy(value).to(device, dtype)
    if isinstance(value, torch.Tensor):
        floating = value.is_floating_point()
        return value.detach().to(device, dtype if floating else None, copy=True).requires_grad_(value.requires_grad)
    return value


def outcome(function, arguments):
    """The results, the gradients of their sum of squares, and the modules' buffers."""
    outputs = [leaf for leaf in tree_leaves(function(*arguments)) if leaf is not None]
    losses = [out.float().square().sum() for out in outputs if getattr(out, "requires_grad", False)]
    if losses:
        sum(losses).backward()
    for argument in arguments:
        if isinstance(argument, nn.Module):
            outputs += [*(parameter.grad for parameter in argument.parameters()), *argument.buffers()]
        elif getattr(argument, "requires_grad", False):
            outputs.append(argument.grad)
    return tree_map(lambda value: value.detach().cpu() if isinstance(value, torch.Tensor) else value, outputs)


def same_as_cpu(function, *arguments, dtype=None, tolerance=2e-4):
    wanted = outcome(function, [moved(argument, "cpu") for argument in arguments])
    got = outcome(function, [moved(argument, GPU, dtype) for argument in arguments])
    torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, check_dtype=dtype is None)


def called(module, *inputs):
    return module(*inputs)


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def error_of(function):
    try:
        function()
    except Exception as error:
        return error
    raise AssertionError("no error")


def check_numbers_promote_as_usual():
    same_as_cpu(
        lambda x: (x + 2.5, 2 - x, x / 2, x % 2, torch.where(x > 1, 1.5, x), x.clone().copy_(3)), torch.arange(4)
    )
    same_as_cpu(lambda x: (torch.pow(2, x), 3**x, torch.isin(2, x), torch.searchsorted(x, 1.5)), torch.arange(4))
    assert (torch.ones((), device=GPU, dtype=torch.half) * 2.5).dtype == torch.half


def check_copies_and_casts():
    x = torch.randn(4, 6)
    assert torch.equal(x.cuda(0).t().to(GPU, torch.double)[::2].cpu(), x.double().t()[::2])
    assert torch.equal(x.pin_memory().to(GPU, non_blocking=True).t().contiguous().cpu(), x.t())
    grown = x.cuda().flatten().clone().resize_(4000)
    assert grown[:24].tolist() == x.flatten().tolist()
    same_as_cpu(lambda z: (z.conj() @ z.mH, z.conj().imag + 1), torch.randn(3, 3, dtype=torch.cfloat))


def check_in_place_on_views():
    def change(x):
        x[:, 1::2].mul_(3).tril_()
        x.t()[0].addmv_(x[:, :4], x[0, :4].clone() * 0 + 1, alpha=0)
        x[x > 1] = -1
        x.view(-1)[torch.tensor([0, 3])] += 5
        return x.cumsum_(1)

    same_as_cpu(change, torch.randn(4, 6))


def check_cpu_tensor_updated_through_gpu_indices():
    counts = torch.zeros(3)
    counts.index_put_((torch.tensor([1, 1, 2], device="cuda"),), torch.ones(3), accumulate=True)
    assert counts.tolist() == [0, 2, 1], counts
    counts[torch.tensor([True, False, True], device="cuda")] = torch.tensor([5.0, 6.0])
    assert counts.tolist() == [5, 2, 6], counts


def check_sizes_that_depend_on_data():
    def sized(x):
        found = torch.empty(0, dtype=torch.long, device=x.device)
        torch.nonzero(x > 2, out=found)
        return (
            x[x > 2],
            found,
            x.unique(return_counts=True),
            x.bincount(),
            x.repeat_interleave(x),
            x.masked_select(x < 3),
        )

    same_as_cpu(sized, torch.tensor([3, 1, 4, 1, 5, 0]))
    assert torch.tensor([0, 1, 1], device=GPU).int().histc(4, 0, 3).tolist() == [1, 2, 0, 0]
    same_as_cpu(lambda x: x[x > 0] * 2, leaf(5, 5))


def check_convolution_and_normalization():
    layers = [nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3, groups=4), nn.ConvTranspose2d(4, 2, 2, 2)]
    model = nn.Sequential(*layers, nn.GroupNorm(1, 2), nn.MaxPool2d(2), nn.RMSNorm(4), nn.Linear(4, 3), nn.LogSigmoid())
    same_as_cpu(called, model, leaf(3, 4, 8, 8), tolerance=2e-3)
    same_as_cpu(called, model.eval().to(memory_format=torch.channels_last), leaf(3, 4, 8, 8), tolerance=2e-3)
    same_as_cpu(
        called, nn.Sequential(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3)), leaf(4, 2, 9), dtype=torch.half, tolerance=0.1
    )
    same_as_cpu(lambda x, grid: functional.grid_sample(x, grid, align_corners=True), leaf(1, 2, 4, 4), leaf(1, 3, 3, 2))


def check_recurrent_layers():
    def packed(layer, x):
        output, state = layer(nn.utils.rnn.pack_padded_sequence(x, [5, 3, 2]))
        return output.data, state

    for kind in (nn.LSTM, nn.GRU, nn.RNN):
        same_as_cpu(called, kind(4, 6, 2, bidirectional=True, batch_first=True), leaf(3, 5, 4))
        same_as_cpu(packed, kind(4, 6, bias=False), leaf(5, 3, 4))
    same_as_cpu(called, nn.LSTM(4, 6, proj_size=2), leaf(5, 3, 4))
    for kind in (nn.LSTMCell, nn.GRUCell):
        same_as_cpu(lambda cell, x: cell(x, cell(x)), kind(4, 6), leaf(3, 4))


def check_recurrent_dropout_is_the_same_in_backward():
    layer = nn.RNN(3, 16, 2, nonlinearity="relu", bias=False, dropout=0.5).to(GPU)
    x = torch.randn(4, 2, 3, device=GPU, requires_grad=True)
    total = layer(x)[0].sum()
    total.backward()
    # Such a network is homogeneous in its input.
    torch.testing.assert_close((x * x.grad).sum(), total)


def attention(backend, **options):
    def attend(*tensors):
        with sdpa_kernel(backend if tensors[0].is_cuda else SDPBackend.MATH):
            return functional.scaled_dot_product_attention(*tensors, **options)

    return attend


def check_fused_attention():
    inputs = [leaf(2, 4, 8, 16) for _ in range(3)]
    same_as_cpu(attention(SDPBackend.EFFICIENT_ATTENTION, is_causal=True), *inputs)
    same_as_cpu(attention(SDPBackend.EFFICIENT_ATTENTION, scale=0.5), *inputs, leaf(2, 1, 8, 8))
    for backend in (SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION):
        same_as_cpu(attention(backend, is_causal=True), *inputs, dtype=torch.half, tolerance=0.05)
    grouped = attention(SDPBackend.FLASH_ATTENTION, enable_gqa=True)
    same_as_cpu(grouped, inputs[0], leaf(2, 2, 5, 16), leaf(2, 2, 5, 16), dtype=torch.half, tolerance=0.05)


def each_sequence(starts, query, key, value, sees):
    """Attention over packed [tokens, heads, width]. `sees` takes how far a key is ahead of a query."""
    outputs = []
    for start, end in zip(starts, starts[1:]):
        places = torch.arange(end - start)
        parts = (whole[start:end].transpose(0, 1) for whole in (query, key, value))
        mask = sees(places - places[:, None])
        outputs.append(functional.scaled_dot_product_attention(*parts, mask, enable_gqa=True).transpose(0, 1))
    return torch.cat(outputs)


def check_packed_attention():
    from torch.nn.attention.varlen import varlen_attn

    starts = [0, 3, 8]

    def attend(window, *inputs):
        if not inputs[0].is_cuda:
            before, after = (8 if reach < 0 else reach for reach in window)
            return each_sequence(starts, *inputs, lambda ahead: (ahead >= -before) & (ahead <= after))
        on_gpu = torch.tensor(starts, dtype=torch.int32, device=GPU)
        return varlen_attn(*inputs, on_gpu, on_gpu, 5, 5, window_size=window, enable_gqa=True)

    for window in [(-1, -1), (-1, 0), (1, 2)]:
        same_as_cpu(attend, window, leaf(8, 4, 16), leaf(8, 2, 16), leaf(8, 2, 16), dtype=torch.half, tolerance=0.05)

    def jagged(backend, *inputs):
        if not inputs[0].is_cuda:
            return each_sequence(starts, *inputs, lambda ahead: ahead <= 0)
        offsets = torch.tensor(starts, device=GPU)
        nested = (torch.nested.nested_tensor_from_jagged(each, offsets).transpose(1, 2) for each in inputs)
        return attention(backend, is_causal=True)(*nested).transpose(1, 2).values()

    for backend in (SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION):
        same_as_cpu(jagged, backend, *(leaf(8, 2, 16) for _ in range(3)), dtype=torch.half, tolerance=0.05)


def check_attention_over_a_paged_cache():
    from torch.nn.attention.varlen import varlen_attn_out

    query, keys, values = torch.randn(2, 2, 16), torch.randn(3, 256, 2, 16), torch.randn(3, 256, 2, 16)
    numbers = ([0, 1, 2], [300, 7], [[2, 0], [1, 1]])
    starts, used, pages = (torch.tensor(each, dtype=torch.int32, device=GPU) for each in numbers)
    inputs = [each.to(GPU).half() for each in (query, keys, values)]
    out = torch.empty_like(inputs[0])
    varlen_attn_out(out, *inputs, starts, starts, 1, 300, seqused_k=used, block_table=pages)
    for row, (length, blocks) in enumerate(zip(*numbers[1:])):
        key, value = (cache[blocks].flatten(0, 1)[:length].transpose(0, 1) for cache in (keys, values))
        wanted = functional.scaled_dot_product_attention(query[row, :, None], key, value)[:, 0]
        torch.testing.assert_close(out[row].float().cpu(), wanted, atol=0.01, rtol=0.01)


def check_attention_dropout_is_the_same_in_backward():
    for backend in (SDPBackend.EFFICIENT_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION):
        x, value = (torch.randn(1, 2, 8, 16, device=GPU, dtype=torch.half, requires_grad=True) for _ in range(2))
        attend = attention(backend, dropout_p=0.5)
        output = attend(x, x, value)
        output.sum().backward()
        torch.testing.assert_close((value * value.grad).float().sum(), output.float().sum(), atol=0.1, rtol=0.01)
        assert not torch.equal(output, attend(x, x, value))


def check_transformer_inference_with_padding():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2).eval()
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    with torch.no_grad():
        same_as_cpu(lambda model, x, mask: model(x, src_key_padding_mask=mask), model, torch.randn(2, 5, 16), padding)


def check_optimizers():
    def train(kind, **options):
        def steps(model, x):
            optimizer = kind(model.parameters(), lr=0.01, **(options if x.is_cuda else {}))
            for _ in range(3):
                optimizer.zero_grad()
                model(x).square().mean().backward()
                nn.utils.clip_grad_norm_(model.parameters(), 0.5)
                optimizer.step()
            return [parameter.detach() for parameter in model.parameters()]

        same_as_cpu(
            steps, nn.Sequential(nn.Linear(4, 5), nn.GELU(), nn.LayerNorm(5), nn.Linear(5, 1)), torch.randn(8, 4)
        )

    for kind in (torch.optim.AdamW, torch.optim.SGD):
        train(kind, foreach=True)
        train(kind, fused=True)
    train(torch.optim.Adam, capturable=True)
    train(torch.optim.RMSprop)
    mixed = [torch.zeros(2), torch.zeros(2, device=GPU)]
    torch._foreach_add_(mixed, 1)
    assert [tensor.tolist() for tensor in mixed] == [[1, 1], [1, 1]]


def check_autocast_and_grad_scaler():
    model, scaler = nn.Linear(4, 3).to(GPU), torch.amp.GradScaler(init_scale=2.0**20)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    x, labels, losses = torch.randn(8, 4, device=GPU), torch.zeros(8, dtype=torch.long, device=GPU), []
    for _ in range(12):
        with torch.autocast("cuda"):
            logits = model(x)
            losses.append(functional.cross_entropy(logits, labels) + logits.softmax(1).sum() * 0)
        optimizer.zero_grad()
        scaler.scale(losses[-1]).backward()
        scaler.step(optimizer)
        scaler.update()
    assert logits.dtype == torch.half and scaler.get_scale() < 2**20, "an overflow lowers the scale"
    assert losses[0] == losses[1] and losses[-1] < losses[0] * 0.8


def check_random_numbers():
    def draw():
        ones = torch.ones(64, device=GPU)
        return torch.cat(
            [torch.randn_like(ones), functional.dropout(ones), torch.randperm(64, device=GPU), ones.multinomial(9)]
        )

    torch.manual_seed(1)
    cpu_state, first, state = torch.get_rng_state(), draw(), torch.cuda.get_rng_state(GPU)
    second = draw()
    torch.cuda.set_rng_state(state, GPU)
    assert torch.equal(draw(), second) and not torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), cpu_state)
    torch.manual_seed(1)
    assert torch.equal(draw(), first)
    own = [torch.rand(4000, device=GPU, generator=torch.Generator(GPU).manual_seed(seed)) for seed in (5, 5, 6)]
    assert torch.equal(own[0], own[1]) and not torch.equal(own[0], own[2]) and abs(own[0].mean() - 0.5) < 0.03
    x = torch.ones(64, device=GPU, requires_grad=True)
    dropped = checkpoint(functional.dropout, x, use_reentrant=False)
    dropped.sum().backward()
    assert torch.equal(x.grad, dropped)


def check_libraries():
    square = torch.randn(4, 4) + 4 * torch.eye(4)
    same_as_cpu(lambda x: (torch.fft.irfft2(torch.fft.rfft2(x) * 2), torch.fft.fft(x).abs(), x.prod(1)), leaf(4, 6))
    same_as_cpu(lambda a: (a.inverse(), a.det(), torch.linalg.qr(a), torch.linalg.svdvals(a)), square.requires_grad_())
    weight = nn.init.orthogonal_(torch.empty(3, 5, device=GPU))
    torch.testing.assert_close((weight @ weight.T).cpu(), torch.eye(3))
    assert isinstance(error_of(torch.zeros(2, 2, device=GPU).inverse), torch.linalg.LinAlgError)


def check_sparse():
    def products(a, x):
        coo, csr = a.to_sparse(), a.to_sparse_csr()
        return (
            torch.sparse.mm(coo, x),
            csr @ x,
            (coo @ coo).to_dense(),
            (csr @ csr).to_dense(),
            coo.clone().add_(coo).to_dense(),
        )

    def sparse_step(table, rows):
        table(rows).sum().backward()
        torch.optim.SparseAdam(table.parameters()).step()
        table.zero_grad()
        return table.weight.detach()

    same_as_cpu(products, torch.randn(4, 4).relu(), leaf(4, 3))
    same_as_cpu(sparse_step, nn.Embedding(9, 3, sparse=True), torch.tensor([1, 5, 1]))


def check_losses():
    def connectionist(x):
        targets = torch.tensor([1, 2, 2, 3], dtype=torch.int32)
        return functional.ctc_loss(x.log_softmax(2), targets, (6, 6), (2, 2))

    same_as_cpu(connectionist, leaf(6, 2, 4))
    for mode in ("sum", "mean", "max"):
        same_as_cpu(called, nn.EmbeddingBag(9, 3, mode=mode), torch.tensor([[1, 2], [4, 4]]))


def check_threads():
    model, x = nn.Linear(3, 2), torch.randn(6, 3)
    parallel = nn.DataParallel(copy.deepcopy(model).cuda())
    parallel(x.cuda()).square().sum().backward()
    model(x).square().sum().backward()
    torch.testing.assert_close(parallel.module.weight.grad.cpu(), model.weight.grad)
    sums = []
    thread = threading.Thread(target=lambda: sums.append(torch.arange(5, device=GPU).sum().item()))
    thread.start()
    thread.join()
    assert sums == [10]


def check_transforms_and_modes():
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            seen.append(operator)
            return operator(*args, **kwargs)

    seen, x = [], torch.ones(3, device=GPU)
    with Recorder():
        y = x + 1
    assert seen == [torch.ops.aten.add.Tensor] and y.tolist() == [2, 2, 2]
    same_as_cpu(torch.func.vmap(torch.func.grad(lambda v: v.sin().sum())), torch.randn(3, 4))
    with torch.inference_mode(), torch.device(GPU):
        assert torch.eye(3).mul_(2).trace() == 6
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        x.mul_(1)
    assert [event.name for event in profile.events() if event.name.startswith("aten")] == ["aten::mul_"]
    version = x._version
    assert x.add_(1)._version == version + 1


def check_errors_stay_the_same():
    x = torch.ones(3, device=GPU)
    error = error_of(lambda: x + torch.ones(3))
    assert type(error) is RuntimeError and "Expected all tensors to be on the same device" in str(error)
    assert {frame.filename for frame in traceback.extract_tb(error.__traceback__)} == {__file__}
    assert "same device" in str(error_of(lambda: x.index_put_((x > 0,), torch.ones(3))))
    assert "same device" in str(error_of(lambda: torch.ones(3).index_put_((x > 0,), x)))
    assert "not implemented for 'Long'" in str(error_of(lambda: x.long()[None] @ x.long()[:, None]))
    assert isinstance(error_of(lambda: x[torch.tensor([7], device=GPU)]), IndexError)
    assert (x + 1).sum() == 6


def check_graph_replay():
    x, total, graph = torch.ones(3, device="cuda"), torch.zeros((), device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled, noise = x.clone() * 2, torch.rand(3, device="cuda")
        total += doubled.sum()
    assert total == 0
    graph.replay()
    first_noise = noise.clone()
    x.fill_(5)
    graph.replay()
    assert doubled.tolist() == [10, 10, 10] and total == 36 and not torch.equal(noise, first_noise)


def check_eager_parts_of_compiled_code():
    def broken(x):
        y = x.sin()
        return y * 2 if y.sum() > 0 else y.nonzero()

    same_as_cpu(lambda x: torch.compile(broken, backend="aot_eager")(x), torch.ones(3, requires_grad=True))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = {}
    for name, check in list(globals().items()):
        if name.startswith("check_") and (len(sys.argv) == 1 or name in sys.argv):
            torch.manual_seed(0)
            try:
                results[name] = check()
            except Exception:
                results[name] = traceback.format_exc()
    print(json.dumps(results))
