"""The flash, memory-efficient and cuDNN kernels of scaled_dot_product_attention."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .. import host
from .other import keep_mask
from .registry import stands_in_for


class Attention:
    def __init__(self, arguments: dict[str, Any], causal_from_end: bool = False) -> None:
        self.query, key, value = (arguments[name] for name in ("query", "key", "value"))
        self.heads_per_key = self.query.shape[1] // key.shape[1]
        self.key, self.value = (self._for_each_head(tensor) for tensor in (key, value))
        self.bias: Tensor | None = arguments.get("attn_bias")
        self.dropout: float = arguments["dropout_p"]
        self.is_causal: bool = arguments["is_causal"]
        self.scale: float = self.query.shape[-1] ** -0.5 if arguments["scale"] is None else arguments["scale"]
        self.diagonal = key.shape[-2] - self.query.shape[-2] if causal_from_end and self.is_causal else 0
        # The CPU's fused kernel never holds all the weights at once, but does less.
        self.is_plain = not self.dropout and not self.diagonal and value.shape[-1] == self.query.shape[-1]

    def _for_each_head(self, tensor: Tensor) -> Tensor:
        return tensor if self.heads_per_key == 1 else tensor.repeat_interleave(self.heads_per_key, 1)

    def _for_each_key(self, gradient: Tensor) -> Tensor:
        return gradient if self.heads_per_key == 1 else gradient.unflatten(1, (-1, self.heads_per_key)).sum(2)

    def _weights(self, seed: Tensor) -> tuple[Tensor, Tensor | float, Tensor]:
        """The softmax, what dropout multiplies it by, and the logarithm of its denominator."""
        scores = self.query @ self.key.mT * self.scale
        if self.bias is not None:
            scores += self.bias
        if self.is_causal:
            scores.masked_fill_(
                scores.new_ones(scores.shape[-2:], dtype=torch.bool).triu(self.diagonal + 1), -torch.inf
            )
        weights, kept = torch._safe_softmax(scores, -1), 1.0
        if self.dropout:
            generator = torch.Generator().manual_seed(int(seed_slot(seed)))
            kept = keep_mask(weights, 1 - self.dropout, generator) * (
                1 / (1 - self.dropout) if self.dropout < 1 else 0.0
            )
        return weights, kept, scores.logsumexp(-1).nan_to_num(neginf=0)

    def forward(self, logsumexp: Tensor | None, seed: Tensor, generator: Any) -> Tensor:
        if self.is_plain:
            output, sums = torch._scaled_dot_product_flash_attention_for_cpu(
                self.query, self.key, self.value, 0.0, self.is_causal, attn_mask=self.bias, scale=self.scale
            )
        else:
            if self.dropout:
                seed_slot(host.to_host(seed)).random_(generator=generator)
            weights, kept, sums = self._weights(host.to_host(seed))
            output = (weights * kept) @ self.value
        if logsumexp is not None and logsumexp.numel():
            self._rows_of(host.to_host(logsumexp)).copy_(sums)
        return output

    def _rows_of(self, logsumexp: Tensor) -> Tensor:
        """The kernels pad it, or give it a last dimension of one."""
        return (logsumexp[..., 0] if logsumexp.dim() == 4 else logsumexp)[..., : self.query.shape[-2]]

    def backward(self, gradient: Tensor, out: Tensor, logsumexp: Tensor, seed: Tensor, of_bias: bool = False) -> Any:
        for_scores = None
        if self.is_plain and not of_bias:
            saved = self.query, self.key, self.value, out, self._rows_of(logsumexp)
            for_query, for_key, for_value = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward(
                gradient, *saved, 0.0, self.is_causal, attn_mask=self.bias, scale=self.scale
            )
        else:
            weights, kept, _ = self._weights(seed)
            for_weights = gradient @ self.value.mT * kept
            for_scores = weights * (for_weights - (for_weights * weights).sum(-1, keepdim=True))
            for_query, for_key = for_scores @ self.key * self.scale, for_scores.mT @ self.query * self.scale
            for_value = (weights * kept).mT @ gradient
        return for_query, self._for_each_key(for_key), self._for_each_key(for_value), for_scores


def seed_slot(seed: Tensor) -> Tensor:
    """Autograd carries this tensor from forward to backward, so that both drop the same weights."""
    return seed.view(-1).view(torch.int64)[0]


@stands_in_for("_scaled_dot_product_efficient_attention")
def efficient(allocated: Any, generator: Any, **arguments: Any) -> Any:
    return Attention(arguments).forward(allocated[1], allocated[2], generator), None, None, None


@stands_in_for("_scaled_dot_product_flash_attention.")
def flash(allocated: Any, generator: Any, **arguments: Any) -> Any:
    return Attention(arguments, causal_from_end=True).forward(allocated[1], allocated[6], generator), *[None] * 8


@stands_in_for("_scaled_dot_product_cudnn_attention")
def cudnn(allocated: Any, generator: Any, **arguments: Any) -> Any:
    return Attention(arguments).forward(allocated[1], allocated[6], generator), *[None] * 8


@stands_in_for("_scaled_dot_product_efficient_attention_backward")
def efficient_backward(grad_out_: Tensor, out: Tensor, logsumexp: Tensor, philox_seed: Tensor, **rest: Any) -> Any:
    return Attention(rest).backward(grad_out_, out, logsumexp, philox_seed, of_bias=rest["grad_input_mask"][3])


@stands_in_for("_scaled_dot_product_flash_attention_backward")
def flash_backward(grad_out: Tensor, out: Tensor, logsumexp: Tensor, philox_seed: Tensor, **rest: Any) -> Any:
    return Attention(rest, causal_from_end=True).backward(grad_out, out, logsumexp, philox_seed)[:3]


@stands_in_for("_scaled_dot_product_cudnn_attention_backward")
def cudnn_backward(grad_out: Tensor, out: Tensor, logsumexp: Tensor, philox_seed: Tensor, **rest: Any) -> Any:
    return Attention(rest).backward(grad_out, out, logsumexp, philox_seed)[:3]
