"""The attention kernels that take sequences of different lengths, packed one after another, or a plain batch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterator

import torch
from torch import Tensor

from .. import host
from .attention import seed_slot
from .other import keep_mask
from .registry import stands_in_for

UNLIMITED = -1


@dataclass
class Layout:
    """How one kernel's arguments describe its sequences."""

    query_starts: Tensor | None
    key_starts: Tensor | None
    keys_used: Tensor | None = None
    pages: Tensor | None = None  # For each sequence, the blocks of the cache that hold its keys and values.
    before: int | None = None  # How far a query sees, from its own place among the keys.
    after: int | None = None
    from_end: bool = True  # Whether the last query's place is the last key, or else the first's is the first.
    bias: Tensor | None = None
    slopes: Tensor | None = None
    heads_first: bool = False  # A plain batch is [batch, heads, tokens, width].

    @property
    def is_packed(self) -> bool:
        return self.query_starts is not None and self.query_starts.numel() > 0

    def _part(self, tensor: Tensor, starts: Tensor | None, number: int) -> Tensor:
        """One sequence, as [heads, tokens, width]."""
        if not self.is_packed:
            return tensor[number] if self.heads_first else tensor[number].transpose(0, 1)
        assert starts is not None
        return (tensor[0] if tensor.dim() == 4 else tensor)[starts[number] : starts[number + 1]].transpose(0, 1)

    def queries(self, tensor: Tensor, number: int) -> Tensor:
        return self._part(tensor, self.query_starts, number)

    def keys(self, tensor: Tensor, number: int) -> Tensor:
        used = None if self.keys_used is None else int(self.keys_used[number])
        if self.pages is None:
            return self._part(tensor, self.key_starts, number)[:, :used]
        if used is None and self.key_starts is not None:
            used = int(self.key_starts[number + 1] - self.key_starts[number])
        pages = self.pages[number, : None if used is None else -(-used // tensor.shape[1])]
        return tensor[pages.long()].flatten(0, 1)[:used].transpose(0, 1)

    def sums(self, tensor: Tensor, number: int, length: int) -> Tensor:
        """One sequence's rows of a logsumexp, which is either packed too or padded."""
        tensor = tensor[..., 0] if tensor.dim() == 4 else tensor
        if tensor.dim() == 3:
            return tensor[number, :, :length]
        assert self.query_starts is not None
        return tensor[:, self.query_starts[number] : self.query_starts[number + 1]]

    def add_masks(self, scores: Tensor, number: int) -> None:
        queries, keys = scores.shape[-2:]
        ahead = torch.arange(keys) - torch.arange(queries)[:, None] - (keys - queries if self.from_end else 0)
        if self.bias is not None:
            scores += self.bias[number, :, :queries, :keys]
        if self.slopes is not None:
            scores -= (self.slopes[number] if self.slopes.dim() == 2 else self.slopes)[:, None, None] * ahead.abs()
        for reach, distance in ((self.before, -ahead), (self.after, ahead)):
            if reach is not None and reach > UNLIMITED:
                scores.masked_fill_(distance > reach, -torch.inf)


class Attention:
    def __init__(self, arguments: dict[str, Any], layout: Layout) -> None:
        self.query, self.key, self.value = (arguments[name] for name in ("query", "key", "value"))
        self.layout = layout
        self.dropout: float = arguments.get("dropout_p", 0.0)
        self.scale: float = self.query.shape[-1] ** -0.5 if arguments["scale"] is None else arguments["scale"]

    def _sequences(self, seed: Tensor | None) -> Iterator[tuple[int, Tensor, Tensor, Tensor, Tensor, Any]]:
        """Each one's number, queries, keys and values for every head, scores, and what dropout multiplies by."""
        layout = self.layout
        generator = torch.Generator().manual_seed(int(seed_slot(seed))) if self.dropout and seed is not None else None
        for number in range(len(layout.query_starts) - 1 if layout.is_packed else len(self.query)):  # type: ignore[arg-type]
            query = layout.queries(self.query, number)
            key, value = (layout.keys(whole, number) for whole in (self.key, self.value))
            key, value = (part.repeat_interleave(len(query) // len(part), 0) for part in (key, value))
            scores = query @ key.mT * self.scale
            layout.add_masks(scores, number)
            kept = keep_mask(scores, 1 - self.dropout, generator) / ((1 - self.dropout) or 1) if self.dropout else 1.0
            yield number, query, key, value, scores, kept

    def forward(self, logsumexp: Tensor | None, seed: Tensor | None = None, generator: Any = None) -> Tensor:
        seed, logsumexp = host.to_host(seed), host.to_host(logsumexp)
        if self.dropout and seed is not None:
            seed_slot(seed).random_(generator=generator)
        output = self.query.new_zeros(*self.query.shape[:-1], self.value.shape[-1])
        for number, query, _, value, scores, kept in self._sequences(seed):
            self.layout.queries(output, number).copy_((torch._safe_softmax(scores, -1) * kept) @ value)
            if logsumexp is not None and logsumexp.numel():
                self.layout.sums(logsumexp, number, query.shape[1]).copy_(scores.logsumexp(-1))
        return output

    def backward(self, gradient: Tensor, seed: Tensor, for_sums: Tensor | None = None) -> tuple[Tensor, ...]:
        """For the queries, the keys, the values and the bias."""
        layout = self.layout
        for_query, for_key, for_value = (torch.zeros_like(each) for each in (self.query, self.key, self.value))
        for_bias = None if layout.bias is None else layout.bias.new_zeros(layout.bias.shape)
        for number, query, key, value, scores, kept in self._sequences(seed):
            weights, for_output = torch._safe_softmax(scores, -1), layout.queries(gradient, number)
            for_weights = for_output @ value.mT * kept
            for_scores = weights * (for_weights - (for_weights * weights).sum(-1, keepdim=True))
            if for_sums is not None:
                for_scores += weights * layout.sums(for_sums, number, query.shape[1])[..., None]
            layout.queries(for_query, number).copy_(for_scores @ key * self.scale)
            for whole, part in (
                (for_key, for_scores.mT @ query * self.scale),
                (for_value, (weights * kept).mT @ for_output),
            ):
                target = layout.keys(whole, number)
                target.copy_(part.unflatten(0, (len(target), -1)).sum(1))
            if for_bias is not None:
                for_bias[number, :, : query.shape[1], : key.shape[1]] = for_scores
        return for_query, for_key, for_value, for_bias


def _flash(arguments: dict[str, Any]) -> Attention:
    layout = Layout(
        arguments["cum_seq_q"], arguments["cum_seq_k"], arguments.get("seqused_k"), arguments.get("block_table")
    )
    layout.before = arguments.get("window_size_left")
    layout.after = 0 if arguments["is_causal"] else arguments.get("window_size_right")
    layout.slopes = arguments.get("alibi_slopes")
    return Attention(arguments, layout)


def _cudnn(arguments: dict[str, Any]) -> Attention:
    layout = Layout(
        arguments["cum_seq_q"], arguments["cum_seq_k"], arguments.get("seqused_k"), arguments.get("block_table")
    )
    layout.after, layout.from_end = 0 if arguments["is_causal"] else None, layout.keys_used is not None
    layout.bias, layout.heads_first = arguments.get("attn_bias"), True
    if layout.bias is not None:
        layout.bias = layout.bias.expand(len(arguments["query"]), -1, -1, -1)
    return Attention(arguments, layout)


def _efficient(arguments: dict[str, Any]) -> Attention:
    no_mask, causal_from_end = 0, 2
    layout = Layout(
        arguments["cu_seqlens_q"], arguments["cu_seqlens_k"], arguments.get("seqlen_k"), bias=arguments["bias"]
    )
    layout.after = None if arguments["custom_mask_type"] == no_mask else 0
    layout.from_end = arguments["custom_mask_type"] == causal_from_end
    layout.before = (arguments.get("window_size") or 0) - 1
    return Attention(arguments, layout)


@stands_in_for("_flash_attention_forward.")
def flash(allocated: Any, generator: Any, **arguments: Any) -> Any:
    return _flash(arguments).forward(allocated[1], allocated[2], generator), *[None] * 4


@stands_in_for("_flash_attention_forward_no_dropout_inplace")
def flash_into(out: Tensor, allocated: Tensor, **arguments: Any) -> None:
    out.copy_(_flash(arguments).forward(allocated))


@stands_in_for("_flash_attention_backward")
def flash_backward(grad_out: Tensor, rng_state: Tensor, **arguments: Any) -> Any:
    return _flash(arguments).backward(grad_out, rng_state, arguments.get("grad_logsumexp"))[:3]


@stands_in_for("_cudnn_attention_forward")
def cudnn(allocated: Any, generator: Any, **arguments: Any) -> Any:
    return _cudnn(arguments).forward(allocated[1], allocated[6], generator), *[None] * 8


@stands_in_for("_cudnn_attention_forward_no_dropout_inplace")
def cudnn_into(out: Tensor, allocated: Tensor, **arguments: Any) -> None:
    out.copy_(_cudnn(arguments).forward(allocated))


@stands_in_for("_cudnn_attention_backward")
def cudnn_backward(grad_out: Tensor, philox_seed: Tensor, **arguments: Any) -> Any:
    return _cudnn(arguments).backward(grad_out, philox_seed)[:3]


@stands_in_for("_efficient_attention_forward")
def efficient(allocated: Any, generator: Any, **arguments: Any) -> Any:
    return _efficient(arguments).forward(allocated[1], allocated[2], generator), *[None] * 5


@stands_in_for("_efficient_attention_backward")
def efficient_backward(grad_out_: Tensor, philox_seed: Tensor, **arguments: Any) -> Any:
    return _efficient(arguments).backward(grad_out_, philox_seed)
