// Attention for one step of a search: a few queries for each row, over several segments of keys.
#pragma once

#include <cstdint>
#include <vector>

#include "instruction_set.h"
#include "parallel.h"

namespace dempt {

// One layer's part of a segment. An axis of rows or queries that has length 1 serves them all.
struct Segment {
  const float* key;    // [rows, kv_heads, head_dim, keys]
  const float* value;  // [rows, kv_heads, keys, head_dim]
  std::int64_t rows;
  std::int64_t keys;
  const std::uint8_t* visible;  // [visible_rows, visible_queries, keys]
  std::int64_t visible_rows;
  std::int64_t visible_queries;
};

struct Step {
  const float* query;  // [rows, kv_heads, queries, group, head_dim], already scaled
  float* mixed;        // The result, in the same shape.
  std::int64_t rows;
  std::int64_t kv_heads;
  std::int64_t queries;
  std::int64_t group;
  std::int64_t head_dim;
  std::vector<Segment> segments;
};

// Fills `step.mixed`, with one softmax over all the segments.
void Attend(const InstructionSet& set, const Step& step, const Threads& threads);

}  // namespace dempt
