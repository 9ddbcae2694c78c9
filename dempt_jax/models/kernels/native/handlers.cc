// What the library exports: the handlers that XLA calls, and what `library.py` asks first.
#include <cstddef>
#include <cstdint>
#include <functional>
#include <new>
#include <optional>
#include <string_view>
#include <utility>

#include "attention.h"
#include "instruction_set.h"
#include "parallel.h"
#include "product.h"
#include "xla/ffi/api/ffi.h"

namespace dempt {
namespace {

namespace ffi = xla::ffi;

using Floats5 = ffi::Buffer<ffi::F32, 5>;
using Floats4 = ffi::BufferR4<ffi::F32>;
using Mask = ffi::BufferR3<ffi::PRED>;
using Weights = ffi::BufferR4<ffi::S32>;

Threads ThreadsOf(ffi::ThreadPool& pool) {
  return {pool.num_threads(),
          [&pool](std::function<void()> work) { pool.Schedule(std::move(work)); }};
}

// Runs a kernel with the instruction set of this name.
ffi::Error Run(std::string_view instructions,
               const std::function<void(const InstructionSet&)>& kernel) {
  const InstructionSet* set = FindInstructionSet(instructions);
  if (set == nullptr) {
    return ffi::Error::InvalidArgument("this CPU lacks the instruction set");
  }
  try {
    kernel(*set);
  } catch (const std::bad_alloc&) {
    return {ffi::ErrorCode::kResourceExhausted, "Out of memory in a native kernel"};
  }
  return ffi::Error::Success();
}

// `weights` is [layers, panels, lines, kPanel], and `scales` is empty but for int4.
ffi::Error HandleProduct(ffi::ThreadPool pool, ffi::BufferR2<ffi::F32> x, Weights weights,
                         ffi::BufferR4<ffi::S8> scales, ffi::BufferR0<ffi::S32> layer,
                         ffi::ResultBufferR2<ffi::F32> y, std::string_view instructions,
                         std::int64_t bits, bool transposed, bool rounds_inputs) {
  const std::int64_t inputs = transposed ? y->dimensions()[1] : x.dimensions()[1];
  const std::int64_t outputs = transposed ? x.dimensions()[1] : y->dimensions()[1];
  const std::int64_t layers = weights.dimensions()[0];
  const std::int64_t number = *layer.typed_data();
  const bool is_known = bits == 4 || bits == 8 || bits == 16 || bits == 32;
  const std::int64_t count = Padded(inputs) * Padded(outputs);
  const std::int64_t bytes = count * bits / 8;
  const std::int64_t groups = bits == 4 ? count / kInt4Group : 0;
  if (!is_known || (transposed && inputs != Padded(inputs)) || number < 0 || number >= layers ||
      count == 0 || x.dimensions()[0] != y->dimensions()[0] ||
      static_cast<std::int64_t>(weights.size_bytes()) != layers * bytes ||
      static_cast<std::int64_t>(scales.element_count()) != layers * groups) {
    return ffi::Error::InvalidArgument("the packed matrix does not fit the product");
  }
  const Matrix matrix = {
      static_cast<const std::uint8_t*>(weights.untyped_data()) + (number * bytes),
      scales.typed_data() + (number * groups), bits, inputs, outputs};
  const Product product = {x.typed_data(), y->typed_data(), x.dimensions()[0],
                           matrix,         transposed,      rounds_inputs};
  return Run(instructions, [&](const auto& set) { Multiply(set, product, ThreadsOf(pool)); });
}

// Reads the key, value and mask that start at `first`. It returns nothing if their shapes are
// wrong.
std::optional<Segment> SegmentOf(const ffi::RemainingArgs& arrays, std::size_t first,
                                 const Step& step, std::int64_t layer) {
  const auto key = arrays.get<ffi::AnyBuffer>(first);
  const auto value = arrays.get<ffi::AnyBuffer>(first + 1);
  const auto visible = arrays.get<Mask>(first + 2);
  if (!key.has_value() || !value.has_value() || !visible.has_value() ||
      key->dimensions().size() != 5 || value->element_type() != key->element_type() ||
      (key->element_type() != ffi::F32 && key->element_type() != ffi::U16)) {
    return std::nullopt;
  }
  const auto sizes = key->dimensions();
  const auto seen = visible->dimensions();
  const auto serves = [](std::int64_t size, std::int64_t all) { return size == 1 || size == all; };
  const std::int64_t number = sizes[0] == 1 ? 0 : layer;
  if (number < 0 || number >= sizes[0] || !serves(sizes[1], step.rows) ||
      sizes[2] != step.kv_heads || sizes[3] != step.head_dim ||
      value->element_count() != key->element_count() || !serves(seen[0], step.rows) ||
      !serves(seen[1], step.queries) || seen[2] != sizes[4]) {
    return std::nullopt;
  }
  const std::int64_t bits = key->element_type() == ffi::F32 ? 32 : 16;
  const std::int64_t offset = number * sizes[1] * sizes[2] * sizes[3] * sizes[4] * bits / 8;
  return Segment{static_cast<const std::byte*>(key->untyped_data()) + offset,
                 static_cast<const std::byte*>(value->untyped_data()) + offset,
                 bits,
                 sizes[1],
                 sizes[4],
                 static_cast<const std::uint8_t*>(visible->untyped_data()),
                 seen[0],
                 seen[1]};
}

ffi::Error HandleStep(ffi::ThreadPool pool, Floats5 query, ffi::BufferR0<ffi::S32> layer,
                      ffi::RemainingArgs arrays, ffi::Result<Floats5> mixed,
                      std::string_view instructions) {
  const auto sizes = query.dimensions();
  Step step = {query.typed_data(), mixed->typed_data(),
               sizes[0],           sizes[1],
               sizes[2],           sizes[3],
               sizes[4],           {}};
  for (std::size_t first = 0; first < arrays.size(); first += 3) {
    const auto segment = SegmentOf(arrays, first, step, *layer.typed_data());
    if (!segment) {
      return ffi::Error::InvalidArgument("a segment does not fit the queries");
    }
    step.segments.push_back(*segment);
  }
  return Run(instructions, [&](const auto& set) { Attend(set, step, ThreadsOf(pool)); });
}

// Returns nothing if the shapes do not fit together.
std::optional<Sequences> SequencesOf(const Floats4& query, const Floats4& key, const Floats4& value,
                                     const Mask& visible) {
  const auto own = query.dimensions();
  const auto seen = key.dimensions();
  if (own[0] != seen[0] || own[3] != seen[3] || seen[1] == 0 || own[2] % seen[1] != 0 ||
      value.element_count() != key.element_count() ||
      static_cast<std::int64_t>(visible.element_count()) != own[0] * own[1] * seen[2]) {
    return std::nullopt;
  }
  return Sequences{query.typed_data(),
                   key.typed_data(),
                   value.typed_data(),
                   static_cast<const std::uint8_t*>(visible.untyped_data()),
                   own[0],
                   own[1],
                   own[2],
                   own[3],
                   seen[1],
                   seen[2]};
}

ffi::Error HandleSequences(ffi::ThreadPool pool, Floats4 query, Floats4 key, Floats4 value,
                           Mask visible, ffi::Result<Floats4> mixed,
                           std::string_view instructions) {
  const auto sequences = SequencesOf(query, key, value, visible);
  if (!sequences) {
    return ffi::Error::InvalidArgument("the keys do not fit the queries");
  }
  return Run(instructions, [&](const auto& set) {
    Attend(set, *sequences, mixed->typed_data(), ThreadsOf(pool));
  });
}

ffi::Error HandleGradients(ffi::ThreadPool pool, Floats4 query, Floats4 key, Floats4 value,
                           Mask visible, Floats4 of_mixed, ffi::BufferR3<ffi::F32> means,
                           ffi::Result<Floats4> of_query, ffi::Result<Floats4> of_key,
                           ffi::Result<Floats4> of_value, std::string_view instructions) {
  const auto sequences = SequencesOf(query, key, value, visible);
  if (!sequences) {
    return ffi::Error::InvalidArgument("the keys do not fit the queries");
  }
  const Gradients gradients = {of_mixed.typed_data(), means.typed_data(), of_query->typed_data(),
                               of_key->typed_data(), of_value->typed_data()};
  return Run(instructions,
             [&](const auto& set) { Differentiate(set, *sequences, gradients, ThreadsOf(pool)); });
}

}  // namespace

#pragma GCC visibility push(default)

extern "C" bool dempt_supports(const char* instructions) {
  return FindInstructionSet(instructions) != nullptr;
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(dempt_product, HandleProduct,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::ThreadPool>()
                                  .Arg<ffi::BufferR2<ffi::F32>>()
                                  .Arg<Weights>()
                                  .Arg<ffi::BufferR4<ffi::S8>>()
                                  .Arg<ffi::BufferR0<ffi::S32>>()
                                  .Ret<ffi::BufferR2<ffi::F32>>()
                                  .Attr<std::string_view>("instructions")
                                  .Attr<std::int64_t>("bits")
                                  .Attr<bool>("transposed")
                                  .Attr<bool>("rounds_inputs"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(dempt_attend_step, HandleStep,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::ThreadPool>()
                                  .Arg<Floats5>()
                                  .Arg<ffi::BufferR0<ffi::S32>>()
                                  .RemainingArgs()
                                  .Ret<Floats5>()
                                  .Attr<std::string_view>("instructions"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(dempt_attend, HandleSequences,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::ThreadPool>()
                                  .Arg<Floats4>()
                                  .Arg<Floats4>()
                                  .Arg<Floats4>()
                                  .Arg<Mask>()
                                  .Ret<Floats4>()
                                  .Attr<std::string_view>("instructions"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(dempt_attend_backward, HandleGradients,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::ThreadPool>()
                                  .Arg<Floats4>()
                                  .Arg<Floats4>()
                                  .Arg<Floats4>()
                                  .Arg<Mask>()
                                  .Arg<Floats4>()
                                  .Arg<ffi::BufferR3<ffi::F32>>()
                                  .Ret<Floats4>()
                                  .Ret<Floats4>()
                                  .Ret<Floats4>()
                                  .Attr<std::string_view>("instructions"));

#pragma GCC visibility pop

}  // namespace dempt
