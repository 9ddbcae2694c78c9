// The attention of one step of a search.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "attention.h"
#include "instruction_set.h"
#include "parallel.h"
#include "product.h"

namespace dempt {
namespace {

const std::uint8_t* VisibleTo(const Segment& segment, std::int64_t row, std::int64_t query) {
  const std::int64_t first = row % segment.visible_rows * segment.visible_queries;
  return segment.visible + ((first + (query % segment.visible_queries)) * segment.keys);
}

// Counts a segment's keys up to the last that the row sees. A cache's free slots come after it.
std::int64_t Extent(const Segment& segment, std::int64_t row) {
  std::int64_t extent = 0;
  for (std::int64_t query = 0; query < segment.visible_queries; ++query) {
    const std::uint8_t* visible = VisibleTo(segment, row, query);
    std::int64_t end = segment.keys;
    while (end > extent && visible[end - 1] == 0) {
      --end;
    }
    extent = end;
  }
  return extent;
}

// Does as `InstructionSet::accumulate`, with a right matrix of floats that have so many `bits`.
void Accumulate(const InstructionSet& set, FloatProduct product, const std::byte* right,
                std::int64_t bits) {
  if (bits == 32) {
    product.right = reinterpret_cast<const float*>(right);
    set.accumulate(product);
    return;
  }
  constexpr std::int64_t kRowsAhead = 8;
  constexpr std::int64_t kLineValues = kLine / 2;
  thread_local std::vector<float> wide;
  wide.resize(std::max<std::size_t>(wide.size(), product.inner * product.columns));
  for (std::int64_t row = 0; row < product.inner; ++row) {
    const auto* narrow =
        reinterpret_cast<const std::uint16_t*>(right) + (row * product.right_stride);
    for (std::int64_t column = 0; column < product.columns; column += kLineValues) {
      __builtin_prefetch(narrow + (kRowsAhead * product.right_stride) + column);
    }
    set.widen(narrow, product.columns, wide.data() + (row * product.columns));
  }
  product.right = wide.data();
  product.right_stride = product.columns;
  set.accumulate(product);
}

// Attends with all of a row's queries that share one head of keys.
void AttendWithHead(const InstructionSet& set, const Step& step, std::int64_t row,
                    std::int64_t head) {
  const std::int64_t count = step.queries * step.group;
  const std::int64_t size = step.head_dim;
  const std::int64_t floats = step.group * size;  // Those of one query's heads.
  const auto place = [&](std::int64_t query) {
    return ((((row * step.queries) + query) * step.kv_heads) + head) * floats;
  };
  std::vector<float> own(count * size);  // The queries, and then their results.
  for (std::int64_t query = 0; query < step.queries; ++query) {
    std::copy_n(step.query + place(query), floats, &own[query * floats]);
  }
  const auto offset = [&](const Segment& segment) {
    return ((row % segment.rows * step.kv_heads) + head) * segment.keys * size * segment.bits / 8;
  };
  std::vector<std::int64_t> starts = {0};
  for (const Segment& segment : step.segments) {
    starts.push_back(starts.back() + Extent(segment, row));
  }
  const std::int64_t width = DivideUp(starts.back() + 1, kPanel) * kPanel;  // Never 0.

  std::vector<float> scores(count * width, kMasked);
  for (std::size_t number = 0; number < step.segments.size(); ++number) {
    const Segment& segment = step.segments[number];
    const std::int64_t keys = starts[number + 1] - starts[number];
    for (std::int64_t query = 0; query < count; ++query) {
      StartScores(VisibleTo(segment, row, query / step.group), keys,
                  &scores[(query * width) + starts[number]]);
    }
    Accumulate(set,
               {own.data(), size, nullptr, segment.keys, &scores[starts[number]], width, count,
                size, keys},
               segment.key + offset(segment), segment.bits);
  }
  for (std::int64_t query = 0; query < count; ++query) {
    set.softmax(&scores[query * width], width);
  }
  std::fill(own.begin(), own.end(), 0.0F);
  for (std::size_t number = 0; number < step.segments.size(); ++number) {
    const Segment& segment = step.segments[number];
    const std::int64_t keys = starts[number + 1] - starts[number];
    Accumulate(set,
               {&scores[starts[number]], width, nullptr, size, own.data(), size, count, keys, size},
               segment.value + offset(segment), segment.bits);
  }
  for (std::int64_t query = 0; query < step.queries; ++query) {
    std::copy_n(&own[query * floats], floats, step.mixed + place(query));
  }
}

}  // namespace

void Attend(const InstructionSet& set, const Step& step, const Threads& threads) {
  ParallelFor(threads, step.rows * step.kv_heads, [&](std::int64_t task) {
    AttendWithHead(set, step, task / step.kv_heads, task % step.kv_heads);
  });
}

}  // namespace dempt
