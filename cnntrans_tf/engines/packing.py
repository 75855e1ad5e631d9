"""Moving between packed tokens and the padded layout that attention needs."""

import tensorflow as tf

from cnntrans_tf.backbone.architecture import MAX_DISTANCE, relative_buckets

# Far enough down for softmax to give exactly zero, and within float16's range.
_MASKED = -3e4


class Packing:
    """The indices for one batch of packed rows, worked out once for all layers.

    Only attention sees padding. One gather pads, splits the heads and transposes, and one
    gather undoes all three. `relative` is MPNet's table of biases.
    """

    def __init__(
        self, lengths: tf.Tensor, num_heads: int, dtype: str, relative: tf.Tensor | None = None
    ) -> None:
        self.num_heads = num_heads
        self.lengths = lengths
        self.starts = tf.cumsum(lengths, exclusive=True)
        tokens = tf.ragged.range(lengths, row_splits_dtype=tf.int32)
        self.positions = tokens.values
        self.rows = tokens.value_rowids()

        longest = tf.maximum(tf.reduce_max(lengths), 1)
        steps = tf.range(longest)
        heads = tf.range(num_heads)
        is_padding = steps >= lengths[:, None]
        self.attention_bias = tf.cast(tf.where(is_padding, _MASKED, 0.0), dtype)[:, None, None, :]
        if relative is not None:
            self.attention_bias += relative_bias(tf.cast(relative, dtype), longest)
        # Padding repeats its row's last token, so one row's values never reach another's.
        token = self.starts[:, None] + tf.minimum(steps, lengths[:, None] - 1)
        query = token[:, None, :] * (3 * num_heads) + heads[:, None]
        self.split = [query + part * num_heads for part in range(3)]
        self.merge = (self.rows[:, None] * num_heads + heads) * longest + self.positions[:, None]

    def split_heads(self, qkv: tf.Tensor) -> list[tf.Tensor]:
        """`[tokens, 3 * hidden]` to Q, K and V, each `[rows, heads, longest, head size]`."""
        vectors = tf.reshape(qkv, [-1, qkv.shape[-1] // (3 * self.num_heads)])
        return [tf.gather(vectors, index) for index in self.split]

    def merge_heads(self, context: tf.Tensor) -> tf.Tensor:
        """`[rows, heads, longest, head size]` to `[tokens, hidden]`."""
        size = context.shape[-1]
        merged = tf.gather(tf.reshape(context, [-1, size]), self.merge)
        return tf.reshape(merged, [-1, self.num_heads * size])

    def pool(self, kind: str, states: tf.Tensor, segments: tf.Tensor | None = None) -> tf.Tensor:
        """One vector for each row, of a kind in `STACKS`."""
        if kind == "cls":
            return tf.gather(states, self.starts)
        if kind == "mean":
            return tf.math.segment_mean(states, self.rows)
        if kind == "max":
            return tf.math.segment_max(states, self.rows)
        chosen = tf.cast(tf.equal(segments, int(kind == "second")), states.dtype)[:, None]
        total = tf.math.segment_sum(states * chosen, self.rows)
        return total / tf.maximum(tf.math.segment_sum(chosen, self.rows), 1)


def pad_rows(packed: tf.Tensor, lengths: tf.Tensor, padding: int = 0) -> tf.Tensor:
    """`[tokens, width]` to `[rows, longest, width]`."""
    steps = tf.range(tf.maximum(tf.reduce_max(lengths), 1))
    places = tf.cumsum(lengths, exclusive=True)[:, None] + steps
    filler = tf.constant(padding, packed.dtype, [1, packed.shape[-1]])
    places = tf.where(steps < lengths[:, None], places, tf.shape(packed)[0])
    return tf.gather(tf.concat([packed, filler], axis=0), places)


def pack_rows(padded: tf.Tensor, padding: int = 0) -> tuple[tf.Tensor, tf.Tensor]:
    """Undoes `pad_rows`, and gives the rows' lengths too."""
    is_token = tf.reduce_any(tf.not_equal(padded, padding), axis=-1)
    lengths = tf.maximum(tf.reduce_sum(tf.cast(is_token, tf.int32), axis=1), 1)
    starts = tf.range(tf.size(lengths)) * tf.shape(padded)[1]
    places = tf.ragged.range(starts, starts + lengths).values
    return tf.gather(tf.reshape(padded, [-1, padded.shape[-1]]), places), lengths


def window_counts(lengths: tf.Tensor, size: int) -> tf.Tensor:
    return tf.maximum((lengths + size - 1) // size, 1)


def relative_bias(table: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """MPNet's attention bias, `[heads, length, length]`, from a table of `[buckets, heads]`."""
    by_offset = tf.transpose(tf.gather(table, relative_buckets(table.shape[0])))
    offsets = tf.range(length) - tf.range(length)[:, None]
    places = tf.maximum(tf.minimum(offsets, MAX_DISTANCE), -MAX_DISTANCE) + MAX_DISTANCE
    return tf.gather(by_offset, places, axis=1)
