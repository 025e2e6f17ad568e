// Attention in tiles of scores that never leave a core's cache (Dao, "FlashAttention-2", 2023).
// Threads share out whole heads, and forward also their queries, so no two write the same row.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <vector>

#include "device/cpu/attention/tile.h"
#include "device/cpu/own_routine.h"
#include "device/cpu/product.h"
#include "device/cpu/routines.h"
#include "graph/operations/neural/attention.h"

namespace trainer {
namespace {

/// A matrix in a thread's scratch.
struct ScratchMatrix {
  ScratchMatrix() = default;
  ScratchMatrix(RoutineScratch& scratch, std::int64_t rows, std::int64_t row_stride)
      : offset(scratch.add(rows * row_stride)), stride(row_stride) {}

  std::int64_t offset = 0, stride = 0;
};

/// What both passes have in common.
class TiledAttention : public Routine {
 public:
  std::size_t workspace_bytes() const override {
    return threads_ * scratch_.size() * sizeof(float);
  }

 protected:
  static constexpr std::int64_t kMostTileKeys = 256;

  /// One thread's view of a run.
  struct Work {
    const AttentionRoles<void*>& io;
    float* scratch;

    ScratchRows operator[](const ScratchMatrix& matrix) const {
      return {scratch + matrix.offset, matrix.stride};
    }
  };
  struct Head {
    std::int64_t sequence, index;
  };
  /// Of a tile's first score.
  struct Corner {
    Head head;
    std::int64_t query, key;
  };

  TiledAttention(const Attention& p, int threads, std::int64_t tasks)
      : p_(p),
        group_(p.heads / p.key_heads),
        tile_queries_(even_part(p.queries, ScoreTile::kMostRows, 6)),
        tile_keys_(even_part(p.keys, kMostTileKeys, kWidestLanes)),
        tile_stride_(tile_keys_ + 2 * ScoreTile::kMargin),
        key_stride_(round_up(p.width, kWidestLanes)),
        value_stride_(round_up(p.value_width, kWidestLanes)),
        threads_(static_cast<int>(std::clamp<std::int64_t>(
            std::min(tasks, p.sequences() * p.heads * p.visible_pairs() / kScoresForAThread), 1,
            threads))),
        seen_from_(scratch_.add(round_up(p.keys, kWidestLanes))),
        scores_(add_tile()),
        adjacent_(multiples(std::max({tile_keys_, p.width, p.value_width}), 1)),
        tile_rows_(multiples(tile_queries_, tile_stride_)),
        key_rows_(multiples(tile_queries_, key_stride_)) {}

  ScratchMatrix add_tile() {
    ScratchMatrix tile(scratch_, tile_queries_, tile_stride_);
    tile.offset += ScoreTile::kMargin;
    return tile;
  }

  /// A head's rows from one position on, in a tensor of (sequences, length, heads, width).
  TensorRows rows_of(void* tensor, Head head, std::int64_t position, std::int64_t length,
                     std::int64_t heads, std::int64_t width) const {
    const std::int64_t first = ((head.sequence * length + position) * heads + head.index) * width;
    return {advanced({tensor, p_.type}, first), heads * width};
  }
  TensorRows query_rows(void* tensor, Head head, std::int64_t query, std::int64_t width) const {
    return rows_of(tensor, head, query, p_.queries, p_.heads, width);
  }
  /// Those that the head reads.
  TensorRows key_rows(void* tensor, Head head, std::int64_t key, std::int64_t width) const {
    return rows_of(tensor, {head.sequence, head.index / group_}, key, p_.keys, p_.key_heads, width);
  }
  static void stage(TensorRows from, std::int64_t rows, std::int64_t columns, ScratchRows to) {
    copy_rows({from.first, from.stride}, rows, columns, to.first, to.stride);
  }
  static void stage_transposed(TensorRows from, std::int64_t rows, std::int64_t columns,
                               ScratchRows to) {
    transpose({from.first, from.stride}, rows, columns, to.first, to.stride);
  }
  static void clear(ScratchRows matrix, std::int64_t rows) {
    std::fill_n(matrix.first, rows * matrix.stride, 0.0F);
  }

  RowStatistics statistics_at(const Work& work, Head head, std::int64_t query) const {
    float* peaks = static_cast<float*>(work.io.statistics) +
                   (head.sequence * p_.heads + head.index) * p_.queries + query;
    return {peaks, peaks + p_.sequences() * p_.heads * p_.queries};
  }

  /// Notes who sees each key of a sequence. Returns the end of those that are not masked.
  std::int64_t read_mask(const Work& work, std::int64_t sequence) const {
    const auto* mask = static_cast<const float*>(work.io.mask);
    float* seen_from = work.scratch + seen_from_;
    std::fill_n(seen_from, round_up(p_.keys, kWidestLanes), INFINITY);
    std::int64_t end = 0;
    for (std::int64_t key = 0; key < p_.keys; ++key) {
      if (mask && mask[sequence * p_.keys + key] == 0) continue;
      seen_from[key] = p_.is_causal ? static_cast<float>(key) : 0;
      end = key + 1;
    }
    return end;
  }

  /// The tile at that corner, without the keys behind the last that one of its queries sees.
  ScoreTile tile_at(const Work& work, const Corner& at, std::int64_t key_end) const {
    const std::int64_t rows = std::min(tile_queries_, p_.queries - at.query);
    if (p_.is_causal) key_end = std::min(key_end, at.query + rows);
    return {.scores = work[scores_],
            .rows = rows,
            .columns = std::min(tile_keys_, key_end - at.key),
            .scale = p_.scale,
            .first_query = at.query,
            .seen_from = work.scratch + seen_from_ + at.key};
  }

  /// tile = a b, for an a whose rows lie at those offsets.
  void multiply_into(const ScoreTile& tile, const float* a, const Offsets& a_rows, ScratchRows b,
                     std::int64_t depth) const {
    Product{.rows = tile.rows,
            .columns = tile.columns,
            .depth = depth,
            .a = a,
            .a_rows = a_rows.data(),
            .a_depth = adjacent_.data(),
            .b = b.first,
            .b_stride = b.stride,
            .c = tile.scores.first,
            .c_stride = tile_stride_}
        .run();
  }
  /// c += tile b, or with the tile transposed.
  void add_product(const ScoreTile& tile, bool is_transposed, ScratchRows b, std::int64_t width,
                   float* c) const {
    Product product{.rows = tile.rows,
                    .columns = width,
                    .depth = tile.columns,
                    .a = tile.scores.first,
                    .a_rows = tile_rows_.data(),
                    .a_depth = adjacent_.data(),
                    .b = b.first,
                    .b_stride = b.stride,
                    .c = c,
                    .c_stride = b.stride,
                    .accumulates = true};
    if (is_transposed) {
      std::swap(product.rows, product.depth);
      std::swap(product.a_rows, product.a_depth);
    }
    product.run();
  }

  std::int64_t bias_offset(const Corner& at) const {
    const Attention::BiasSizes& sizes = p_.bias;
    std::int64_t row = at.head.sequence / p_.windows % sizes.batch;
    row = row * sizes.windows + at.head.sequence % sizes.windows;
    row = row * sizes.heads + at.head.index % sizes.heads;
    return (row * sizes.queries + at.query % sizes.queries) * p_.keys + at.key;
  }
  std::int64_t bias_stride() const { return p_.bias.queries == 1 ? 0 : p_.keys; }

  /// Both passes get the very same bits, or a bias of -1e9 could round a score above its peak.
  void score(const Work& work, ScoreTile& tile, const Corner& at, const float* q,
             ScratchRows transposed_keys) const {
    multiply_into(tile, q, key_rows_, transposed_keys, p_.width);
    if (!p_.has_bias) return;
    tile.add_bias(static_cast<const float*>(work.io.bias) + bias_offset(at), bias_stride());
  }

  void drop(const Work& work, const ScoreTile& tile, const Corner& at) const {
    const std::int64_t per_sample = p_.dropout.rows_per_sample * p_.windows;
    const std::int64_t head = at.head.sequence % per_sample * p_.heads + at.head.index;
    tile.drop({.input = static_cast<const kernels::StepInput*>(work.io.step_input),
               .rate = p_.dropout.rate,
               .stream = p_.dropout.stream},
              {static_cast<int>(at.head.sequence / per_sample),
               (head * p_.queries + at.query) * p_.keys + at.key, p_.keys});
  }

  static constexpr std::int64_t kScoresForAThread = 1 << 10;
  Attention p_;
  std::int64_t group_;  ///< The heads that share a key head.
  std::int64_t tile_queries_, tile_keys_, tile_stride_;
  std::int64_t key_stride_, value_stride_;
  int threads_;
  RoutineScratch scratch_;  ///< Of one thread.
  std::int64_t seen_from_;
  ScratchMatrix scores_;
  Offsets adjacent_, tile_rows_, key_rows_;
};

class AttentionForward : public TiledAttention {
 public:
  AttentionForward(const Attention& p, int threads)
      : TiledAttention(p, threads,
                       p.sequences() * p.heads * blocks_in(p.queries, ScoreTile::kMostRows)),
        transposed_keys_(scratch_, blocks_in(p.keys, tile_keys_) * p.width, tile_stride_),
        values_(scratch_, p.keys, value_stride_),
        q_(scratch_, tile_queries_, key_stride_),
        y_(scratch_, tile_queries_, value_stride_) {}

  void run(const Operands& operands, std::byte* workspace) override {
    const AttentionRoles<void*> io = roles_of(p_, operands);
    const std::int64_t tiles = blocks_in(p_.queries, tile_queries_);
    in_parallel(threads_, [&](int thread) {
      const Work work{io, reinterpret_cast<float*>(workspace) + thread * scratch_.size()};
      const Stretch mine(p_.sequences() * p_.heads * tiles, thread, threads_);
      std::int64_t key_end = 0;
      for (std::int64_t task = mine.begin; task < mine.end; ++task) {
        const Head head{task / tiles / p_.heads, task / tiles % p_.heads};
        if (task == mine.begin || task % (tiles * group_) == 0) key_end = stage_keys(work, head);
        attend_from(work, {head, task % tiles * tile_queries_, 0}, key_end);
      }
    });
  }

 private:
  ScratchRows keys_from(const Work& work, std::int64_t key) const {
    return {work[transposed_keys_].row(key / tile_keys_ * p_.width), tile_stride_};
  }

  std::int64_t stage_keys(const Work& work, Head head) const {
    const std::int64_t end = read_mask(work, head.sequence);
    for (std::int64_t key = 0; key < end; key += tile_keys_) {
      const std::int64_t count = std::min(tile_keys_, end - key);
      stage_transposed(key_rows(work.io.k, head, key, p_.width), count, p_.width,
                       keys_from(work, key));
      stage(key_rows(work.io.v, head, key, p_.value_width), count, p_.value_width,
            {work[values_].row(key), value_stride_});
    }
    return end;
  }

  /// A tile's queries, with all keys.
  void attend_from(const Work& work, Corner at, std::int64_t key_end) const {
    const std::int64_t rows = tile_at(work, at, key_end).rows;
    const ScratchRows q = work[q_], y = work[y_];
    const RowStatistics statistics = statistics_at(work, at.head, at.query);
    stage(query_rows(work.io.q, at.head, at.query, p_.width), rows, p_.width, q);
    clear(y, rows);
    std::fill_n(statistics.peaks, rows, -FLT_MAX);
    std::fill_n(statistics.sums, rows, 0.0F);
    for (;; at.key += tile_keys_) {
      ScoreTile tile = tile_at(work, at, key_end);
      if (tile.columns <= 0) break;
      score(work, tile, at, q.first, keys_from(work, at.key));
      tile.exponentiate(statistics, y, at.key == 0 ? 0 : p_.value_width);
      if (work.io.step_input) drop(work, tile, at);
      add_product(tile, false, {work[values_].row(at.key), value_stride_}, p_.value_width, y.first);
    }
    for (float* sum = statistics.sums; sum != statistics.sums + rows; ++sum) {
      *sum = *sum == 0 ? 0 : 1 / *sum;
    }
    write_scaled_rows(y, rows, p_.value_width, statistics.sums, 1,
                      query_rows(work.io.y, at.head, at.query, p_.value_width));
  }

  ScratchMatrix transposed_keys_, values_, q_, y_;
};

class AttentionBackward : public TiledAttention {
 public:
  AttentionBackward(const Attention& p, int threads)
      : TiledAttention(p, threads, p.sequences() * p.key_heads),
        kept_(p.dropout.rate > 0 ? add_tile() : scores_),
        gradient_(add_tile()),
        keys_(scratch_, tile_keys_, key_stride_),
        transposed_keys_(scratch_, p.width, tile_stride_),
        transposed_values_(scratch_, p.value_width, tile_stride_),
        q_(scratch_, p.queries, key_stride_),
        dy_(scratch_, p.queries, value_stride_),
        dq_(scratch_, p.queries, key_stride_),
        dk_(scratch_, p.keys, key_stride_),
        dv_(scratch_, p.keys, value_stride_),
        means_(scratch_.add(p.queries)),
        bias_count_(p.has_bias_gradient
                        ? p.bias.batch * p.bias.windows * p.bias.heads * p.bias.queries * p.keys
                        : 0),
        sums_bias_parts_(p.has_bias_gradient && threads_ > 1 &&
                         p.bias.batch * p.bias.windows * p.bias.heads < p.sequences() * p.heads),
        bias_part_(scratch_.add(sums_bias_parts_ ? bias_count_ : 0)),
        value_rows_(multiples(tile_queries_, value_stride_)) {}

  void run(const Operands& operands, std::byte* workspace) override {
    const AttentionRoles<void*> io = roles_of(p_, operands);
    auto* const scratch = reinterpret_cast<float*>(workspace);
    if (!sums_bias_parts_) std::fill_n(static_cast<float*>(io.dbias), bias_count_, 0.0F);
    in_parallel(threads_, [&](int thread) {
      const Work work{io, scratch + thread * scratch_.size()};
      if (sums_bias_parts_) std::fill_n(bias_gradient(work), bias_count_, 0.0F);
      const Stretch mine(p_.sequences() * p_.key_heads, thread, threads_);
      for (std::int64_t task = mine.begin; task < mine.end; ++task) {
        run_group(work, {task / p_.key_heads, task % p_.key_heads * group_});
      }
    });
    if (sums_bias_parts_) {
      sum_parts(scratch + bias_part_, scratch_.size(), threads_, bias_count_, {io.dbias});
    }
  }

 private:
  float* bias_gradient(const Work& work) const {
    return sums_bias_parts_ ? work.scratch + bias_part_ : static_cast<float*>(work.io.dbias);
  }

  /// The heads that share the first one's keys.
  void run_group(const Work& work, Head first) const {
    const std::int64_t key_end = read_mask(work, first.sequence);
    clear(work[dk_], p_.keys);
    clear(work[dv_], p_.keys);
    for (Head head = first; head.index < first.index + group_; ++head.index) {
      run_head(work, head, key_end);
    }
    const float one = 1;
    write_scaled_rows(work[dk_], p_.keys, p_.width, &p_.scale, 0,
                      key_rows(work.io.dk, first, 0, p_.width));
    write_scaled_rows(work[dv_], p_.keys, p_.value_width, &one, 0,
                      key_rows(work.io.dv, first, 0, p_.value_width));
  }

  void run_head(const Work& work, Head head, std::int64_t key_end) const {
    const AttentionRoles<void*>& io = work.io;
    stage(query_rows(io.q, head, 0, p_.width), p_.queries, p_.width, work[q_]);
    stage(query_rows(io.dy, head, 0, p_.value_width), p_.queries, p_.value_width, work[dy_]);
    dot_rows(work[dy_], query_rows(io.y, head, 0, p_.value_width), p_.queries, p_.value_width,
             work.scratch + means_);
    clear(work[dq_], p_.queries);
    for (std::int64_t key = 0; key < key_end; key += tile_keys_) {
      const std::int64_t count = std::min(tile_keys_, key_end - key);
      stage(key_rows(io.k, head, key, p_.width), count, p_.width, work[keys_]);
      stage_transposed({{work[keys_].first}, key_stride_}, count, p_.width, work[transposed_keys_]);
      stage_transposed(key_rows(io.v, head, key, p_.value_width), count, p_.value_width,
                       work[transposed_values_]);
      for (std::int64_t query = 0; query < p_.queries; query += tile_queries_) {
        run_tile(work, {head, query, key}, key_end);
      }
    }
    write_scaled_rows(work[dq_], p_.queries, p_.width, &p_.scale, 0,
                      query_rows(io.dq, head, 0, p_.width));
  }

  void run_tile(const Work& work, const Corner& at, std::int64_t key_end) const {
    ScoreTile tile = tile_at(work, at, key_end);
    if (tile.columns <= 0) return;
    const ScratchRows q{work[q_].row(at.query), key_stride_};
    const ScratchRows dy{work[dy_].row(at.query), value_stride_};
    score(work, tile, at, q.first, work[transposed_keys_]);
    tile.normalize(statistics_at(work, at.head, at.query));

    ScoreTile kept = tile, gradient = tile;
    kept.scores = work[kept_];
    gradient.scores = work[gradient_];
    if (work.io.step_input) {
      stage({{tile.scores.first}, tile_stride_}, tile.rows, tile.columns, kept.scores);
      drop(work, kept, at);
    }
    add_product(kept, true, dy, p_.value_width, work[dv_].row(at.key));
    multiply_into(gradient, dy.first, value_rows_, work[transposed_values_], p_.value_width);
    tile.backpropagate(gradient.scores, kept.scores, work.scratch + means_ + at.query);
    if (p_.has_bias_gradient) gradient.add_to(bias_gradient(work) + bias_offset(at), bias_stride());
    add_product(gradient, true, q, p_.width, work[dk_].row(at.key));
    add_product(gradient, false, work[keys_], p_.width, work[dq_].row(at.query));
  }

  ScratchMatrix kept_, gradient_;
  ScratchMatrix keys_, transposed_keys_, transposed_values_;  ///< Of one tile.
  ScratchMatrix q_, dy_, dq_, dk_, dv_;                       ///< Of a whole head.
  std::int64_t means_;
  std::int64_t bias_count_;
  /// Threads share the bias, so each sums a gradient of its own.
  bool sums_bias_parts_;
  std::int64_t bias_part_;
  Offsets value_rows_;
};

}  // namespace

std::unique_ptr<Routine> make_routine(const CpuLibrary& library, const Attention& attention) {
  if (attention.pass == Attention::Pass::forward) {
    return std::make_unique<AttentionForward>(attention, library.threads);
  }
  return std::make_unique<AttentionBackward>(attention, library.threads);
}

}  // namespace trainer
