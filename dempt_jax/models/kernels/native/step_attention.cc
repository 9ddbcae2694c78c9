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
    return ((row % segment.rows * step.kv_heads) + head) * segment.keys * size;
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
    set.accumulate({own.data(), size, segment.key + offset(segment), segment.keys,
                    &scores[starts[number]], width, count, size, keys});
  }
  for (std::int64_t query = 0; query < count; ++query) {
    set.softmax(&scores[query * width], width);
  }
  std::fill(own.begin(), own.end(), 0.0F);
  for (std::size_t number = 0; number < step.segments.size(); ++number) {
    const Segment& segment = step.segments[number];
    set.accumulate({&scores[starts[number]], width, segment.value + offset(segment), size,
                    own.data(), size, count, starts[number + 1] - starts[number], size});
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
