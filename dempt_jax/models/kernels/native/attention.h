// Attention: for one step of a search, and for whole sequences with its gradient.
//
// A result depends neither on the threads, nor on the hidden keys that lie between the others.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "instruction_set.h"
#include "parallel.h"

namespace dempt {

// Starts the score of each visible key at 0, and that of each hidden one at `kMasked`.
inline void StartScores(const std::uint8_t* visible, std::int64_t keys, float* scores) {
  for (std::int64_t key = 0; key < keys; ++key) {
    scores[key] = visible[key] != 0 ? 0 : kMasked;
  }
}

// One layer's part of a segment. An axis of rows or queries that has length 1 serves them all.
struct Segment {
  const std::byte* key;    // [rows, kv_heads, head_dim, keys]
  const std::byte* value;  // [rows, kv_heads, keys, head_dim]
  std::int64_t bits;       // Both are float32 or bfloat16.
  std::int64_t rows;
  std::int64_t keys;
  const std::uint8_t* visible;  // [visible_rows, visible_queries, keys]
  std::int64_t visible_rows;
  std::int64_t visible_queries;
};

// A few queries for each row, and the segments of keys that they attend to.
struct Step {
  const float* query;  // [rows, queries, kv_heads, group, head_dim], already scaled
  float* mixed;        // The result, in the same shape.
  std::int64_t rows;
  std::int64_t queries;
  std::int64_t kv_heads;
  std::int64_t group;
  std::int64_t head_dim;
  std::vector<Segment> segments;
};

// Fills `step.mixed`, with one softmax over all the segments.
void Attend(const InstructionSet& set, const Step& step, const Threads& threads);

// Many queries for each row, as in training and in reading a source.
struct Sequences {
  const float* query;           // [rows, queries, heads, head_dim], already scaled
  const float* key;             // [rows, kv_heads, keys, head_dim]
  const float* value;           // The same shape.
  const std::uint8_t* visible;  // [rows, queries, keys]
  std::int64_t rows;
  std::int64_t queries;
  std::int64_t heads;
  std::int64_t head_dim;
  std::int64_t kv_heads;
  std::int64_t keys;
};

struct Gradients {
  const float* mixed;  // That of the result, which has the queries' shape.
  const float* means;  // [rows, queries, heads]: the dot product of the result and its gradient
  float* query;
  // [rows, heads, keys, head_dim]. The caller adds up the heads that share their keys.
  float* key;
  float* value;
};

// Fills `mixed`, which has the queries' shape. A query that sees no key gets zeros.
void Attend(const InstructionSet& set, const Sequences& sequences, float* mixed,
            const Threads& threads);

// Fills the gradients of the queries, keys and values. It computes the probabilities again.
void Differentiate(const InstructionSet& set, const Sequences& sequences,
                   const Gradients& gradients, const Threads& threads);

}  // namespace dempt
