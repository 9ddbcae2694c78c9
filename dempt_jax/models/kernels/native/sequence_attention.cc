// The attention of whole sequences. A packed row hides most keys from most queries, so each block
// of queries visits only the spans of keys that one of them sees.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "attention.h"
#include "instruction_set.h"
#include "parallel.h"
#include "product.h"

namespace dempt {
namespace {

constexpr std::int64_t kBlockQueries = 24;

// Neighbouring keys, and the first of their columns in a block's scores.
struct Span {
  std::int64_t first;
  std::int64_t count;
  std::int64_t column;
};

// Neighbouring queries of one row, and the keys that they see.
struct Block {
  std::int64_t first;
  std::int64_t count;
  const std::uint8_t* visible;  // [count, keys]
  std::vector<Span> spans;
  std::int64_t width;  // The columns of its scores, a multiple of `kPanel`.
};

Block BlockAt(const Sequences& sequences, std::int64_t row, std::int64_t first) {
  const std::int64_t keys = sequences.keys;
  Block block = {first,
                 std::min(kBlockQueries, sequences.queries - first),
                 sequences.visible + (((row * sequences.queries) + first) * keys),
                 {},
                 0};
  std::vector<std::uint8_t> seen(keys);
  for (std::int64_t query = 0; query < block.count; ++query) {
    std::transform(seen.begin(), seen.end(), block.visible + (query * keys), seen.begin(),
                   std::bit_or<>());
  }
  for (std::int64_t key = 0; key < keys;) {
    if (seen[key] == 0) {
      ++key;
      continue;
    }
    if (block.spans.empty() || block.spans.back().first + block.spans.back().count < key) {
      block.spans.push_back({key, 0, block.width});
    }
    block.spans.back().count += std::min<std::int64_t>(kPanel, keys - key);
    block.width += kPanel;
    key += kPanel;
  }
  return block;
}

// Returns the blocks of each row.
std::vector<std::vector<Block>> BlocksOf(const Sequences& sequences) {
  std::vector<std::vector<Block>> blocks(sequences.rows);
  for (std::int64_t row = 0; row < sequences.rows; ++row) {
    for (std::int64_t first = 0; first < sequences.queries; first += kBlockQueries) {
      blocks[row].push_back(BlockAt(sequences, row, first));
    }
  }
  return blocks;
}

// Turns each head's keys, or values, into columns: [rows * kv_heads, head_dim, keys].
std::vector<float> Columns(const Sequences& sequences, const float* vectors,
                           const Threads& threads) {
  const std::int64_t size = sequences.head_dim;
  const std::int64_t keys = sequences.keys;
  std::vector<float> columns(sequences.rows * sequences.kv_heads * size * keys);
  ParallelFor(threads, sequences.rows * sequences.kv_heads, [&](std::int64_t head) {
    const float* from = vectors + (head * keys * size);
    float* to = columns.data() + (head * keys * size);
    for (std::int64_t first = 0; first < keys; first += kPanel) {
      for (std::int64_t channel = 0; channel < size; ++channel) {
        for (std::int64_t key = first; key < std::min(first + kPanel, keys); ++key) {
          to[(channel * keys) + key] = from[(key * size) + channel];
        }
      }
    }
  });
  return columns;
}

// The products of one block of queries in one head. Each takes the whole arrays.
class BlockProducts {
 public:
  // `task` numbers the heads of all rows.
  BlockProducts(const InstructionSet& set, const Sequences& sequences, const Block& block,
                std::int64_t task)
      : set_(set),
        block_(block),
        keys_(sequences.keys),
        size_(sequences.head_dim),
        stride_(sequences.heads * size_),
        query_(((((task / sequences.heads * sequences.queries) + block.first) * sequences.heads) +
                (task % sequences.heads)) *
               size_),
        key_(task / (sequences.heads / sequences.kv_heads) * keys_ * size_) {}

  // The number of the vector that the block's `query` has in this head.
  [[nodiscard]] std::int64_t Number(std::int64_t query) const {
    return (query_ + (query * stride_)) / size_;
  }

  void Probabilities(const float* queries, const float* key_columns,
                     std::vector<float>& scores) const {
    scores.assign(block_.count * block_.width, kMasked);
    for (std::int64_t query = 0; query < block_.count; ++query) {
      for (const Span& span : block_.spans) {
        StartScores(block_.visible + (query * keys_) + span.first, span.count,
                    &scores[(query * block_.width) + span.column]);
      }
    }
    Compare(queries, key_columns, scores.data());
    for (std::int64_t query = 0; query < block_.count; ++query) {
      set_.softmax(scores.data() + (query * block_.width), block_.width);
    }
  }

  // Adds to each score the dot product of its query's vector and its key's column.
  void Compare(const float* by_query, const float* columns, float* scores) const {
    for (const Span& span : block_.spans) {
      set_.accumulate({by_query + query_, stride_, columns + key_ + span.first, keys_,
                       scores + span.column, block_.width, block_.count, size_, span.count});
    }
  }

  // Sets each query's vector to the weighted sum of the keys' vectors.
  void Mix(const float* weights, const float* by_key, float* by_query) const {
    for (std::int64_t query = 0; query < block_.count; ++query) {
      std::fill_n(by_query + query_ + (query * stride_), size_, 0.0F);
    }
    for (const Span& span : block_.spans) {
      set_.accumulate({weights + span.column, block_.width, by_key + key_ + (span.first * size_),
                       size_, by_query + query_, stride_, block_.count, span.count, size_});
    }
  }

  // Adds the weighted sum of the queries' vectors to each key's, in this head's own `sums`.
  void Spread(const float* weights, const float* by_query, float* sums) const {
    for (const Span& span : block_.spans) {
      set_.accumulate({weights + span.column, 1, by_query + query_, stride_,
                       sums + (span.first * size_), size_, span.count, block_.count, size_,
                       block_.width});
    }
  }

 private:
  const InstructionSet& set_;
  const Block& block_;
  std::int64_t keys_;
  std::int64_t size_;
  std::int64_t stride_;  // From one query's vector to the next.
  std::int64_t query_;   // Where the block's first query lies.
  std::int64_t key_;     // Where the head's first key lies.
};

}  // namespace

void Attend(const InstructionSet& set, const Sequences& sequences, float* mixed,
            const Threads& threads) {
  const auto blocks = BlocksOf(sequences);
  const auto key_columns = Columns(sequences, sequences.key, threads);
  ParallelFor(threads, sequences.rows * sequences.heads, [&](std::int64_t task) {
    std::vector<float> weights;
    for (const Block& block : blocks[task / sequences.heads]) {
      const BlockProducts products(set, sequences, block, task);
      products.Probabilities(sequences.query, key_columns.data(), weights);
      products.Mix(weights.data(), sequences.value, mixed);
    }
  });
}

void Differentiate(const InstructionSet& set, const Sequences& sequences,
                   const Gradients& gradients, const Threads& threads) {
  const auto blocks = BlocksOf(sequences);
  const auto key_columns = Columns(sequences, sequences.key, threads);
  const auto value_columns = Columns(sequences, sequences.value, threads);
  const std::int64_t head_size = sequences.keys * sequences.head_dim;
  ParallelFor(threads, sequences.rows * sequences.heads, [&](std::int64_t task) {
    float* of_key = gradients.key + (task * head_size);
    float* of_value = gradients.value + (task * head_size);
    std::fill_n(of_key, head_size, 0.0F);
    std::fill_n(of_value, head_size, 0.0F);
    std::vector<float> weights;
    std::vector<float> of_scores;
    for (const Block& block : blocks[task / sequences.heads]) {
      const BlockProducts products(set, sequences, block, task);
      products.Probabilities(sequences.query, key_columns.data(), weights);
      // A score's gradient is its weight times (its weight's gradient - the mean of those).
      of_scores.resize(weights.size());
      for (std::int64_t query = 0; query < block.count; ++query) {
        std::fill_n(of_scores.data() + (query * block.width), block.width,
                    -gradients.means[products.Number(query)]);
      }
      products.Compare(gradients.mixed, value_columns.data(), of_scores.data());
      std::transform(weights.begin(), weights.end(), of_scores.begin(), of_scores.begin(),
                     std::multiplies<>());
      products.Mix(of_scores.data(), sequences.key, gradients.query);
      products.Spread(of_scores.data(), sequences.query, of_key);
      products.Spread(weights.data(), gradients.mixed, of_value);
    }
  });
}

}  // namespace dempt
