// Builds the tree: a radix sort of the points by cell, and then the boxes, level by level.
#include "cuda/cloud_parts.cuh"
#include "cuda/point_tree.cuh"

namespace edge3d {
namespace {

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;  // And threads in a block.
constexpr int kWarps = kDigits / kWarp;

struct alignas(8) Entry {
  Word cell;  // All ones for an absent point.
  int32_t index;

  __device__ int digit(int shift) const { return cell >> shift & (kDigits - 1); }
};

// One pass of the sort.
struct Pass {
  CloudParts clouds;
  const Point* points;
  Entry *from, *to;  // [batch, count]
  int* tallies;      // [batch, parts, kDigits]
  int shift;

  static Pass first(int64_t batch, int count, Workspace& workspace) {
    Pass pass{CloudParts::cut(count, CloudParts::most_for(count)), {}, {}, {}, {}, 0};
    pass.from = workspace.take<Entry>(batch * count);
    pass.to = workspace.take<Entry>(batch * count);
    pass.tallies = workspace.take<int>(batch * pass.clouds.parts * kDigits);
    return pass;
  }
};

// A box around the bulk of a cloud, the same in every block. In the true bounding box, one far
// stray would leave all other points in a single cell. Each warp bounds 32 points, and each face
// is the third outermost of theirs, moved well out.
__device__ Box bulk_of(const Point* points, int count) {
  __shared__ Point lows[kWarps], highs[kWarps];
  const Point p = points[__umulhi(threadIdx.x * 0x9E3779B9u, count)];  // The golden ratio.
  const Box own = warp_box(is_present(p) ? Box{p, p} : Box{});
  if (lane_index() == 0) lows[warp_index()] = own.low, highs[warp_index()] = own.high;
  __syncthreads();
  const auto third = [](const Point* corners, float Point::* axis, float sign) {
    float a = -kInfinity, b = a, c = a;
    for (int warp = 0; warp < kWarps; ++warp) {
      const float v = sign * (corners[warp].*axis);
      c = greater(c, lesser(b, v)), b = greater(b, lesser(a, v)), a = greater(a, v);
    }
    return sign * c;
  };
  const auto corner = [&](const Point* corners, float sign) {
    return Point{third(corners, &Point::x, sign), third(corners, &Point::y, sign),
                 third(corners, &Point::z, sign)};
  };
  const Box inner{corner(lows, -1), corner(highs, 1)};
  const Point centre = inner.centre(), half = inner.half_sides();
  return {{centre.x - 4 * half.x, centre.y - 4 * half.y, centre.z - 4 * half.z},
          {centre.x + 4 * half.x, centre.y + 4 * half.y, centre.z + 4 * half.z}};
}

// Numbers cubic cells along a Hilbert curve across a box's two longer axes, which unlike a Z curve
// never jumps. Once cells are smaller than the box is thin, the third axis splits each step.
class Curve {
 public:
  __device__ explicit Curve(const Box& box) : low_(box.low) {
    const Point half = box.half_sides();
    thin_axis_ = half.z <= lesser(half.x, half.y) ? 2 : half.y <= half.x ? 1 : 0;
    scale_ = kLast * 0.5f / greater(greater(half.x, half.y), half.z);
    last_ = slices_of(box.high);
  }

  // It has at most 31 bits.
  __device__ Word cell_of(const Point& p) const {
    auto [u, v, w] = slices_of(p);
    w = lesser(w, last_.z);
    Word cell = 0;
    for (int bit = kLevels - 1, room = 31; bit >= 0 && room >= 3; --bit, room -= 2) {
      const int right = u >> bit & 1, up = v >> bit & 1;
      cell = cell << 2 | (3 * right ^ up);
      if (last_.z >> bit) cell = cell << 1 | (w >> bit & 1), --room;
      const int mirrored_u = right ? ~v : v, mirrored_v = right ? ~u : u;
      if (!up) u = mirrored_u, v = mirrored_v;
    }
    return cell;
  }

 private:
  static constexpr int kLevels = 15;
  static constexpr float kLast = (1 << kLevels) - 1;

  // The thin axis comes last.
  __device__ Xyz<int> slices_of(const Point& p) const {
    const auto slice = [&](float offset) { return int(clamped(offset * scale_, 0.0f, +kLast)); };
    const int x = slice(p.x - low_.x), y = slice(p.y - low_.y), z = slice(p.z - low_.z);
    return {thin_axis_ == 0 ? z : x, thin_axis_ == 1 ? z : y,
            thin_axis_ == 0   ? x
            : thin_axis_ == 1 ? y
                              : z};
  }

  Point low_;
  int thin_axis_;
  float scale_;
  Xyz<int> last_;
};

__global__ void __launch_bounds__(kDigits) find_cells(const Pass pass) {
  const CloudParts& clouds = pass.clouds;
  const Curve curve(bulk_of(pass.points + clouds.item() * clouds.count, clouds.count));
  const int64_t first = clouds.first_in_batch();
  for_each_point(pass.points + first, clouds.length(), [&](const Point& p, int i) {
    pass.from[first + i] = {is_present(p) ? curve.cell_of(p) : ~Word{0}, clouds.begin() + i};
  });
}

__global__ void __launch_bounds__(kDigits) tally_digits(const Pass pass) {
  __shared__ int tallies[kDigits];
  tallies[threadIdx.x] = 0;
  __syncthreads();
  const Entry* entries = pass.from + pass.clouds.first_in_batch();
  const int length = pass.clouds.length();
#pragma unroll 8
  for (int i = threadIdx.x; i < length; i += kDigits)
    atomicAdd(tallies + entries[i].digit(pass.shift), 1);
  __syncthreads();
  pass.tallies[int64_t(blockIdx.x) * kDigits + threadIdx.x] = tallies[threadIdx.x];
}

// Entries with equal digits keep their order: each warp moves its own stretch, front to back.
__global__ void __launch_bounds__(kDigits) move_entries(const Pass pass) {
  __shared__ int places[kWarps][kDigits];
  const CloudParts& clouds = pass.clouds;
  const Entry* entries = pass.from + clouds.first_in_batch();
  const int stretch = ceil_div(clouds.size, kWarps), begin = warp_index() * stretch;
  const int end = lesser(begin + stretch, clouds.length());
  int* own_places = places[warp_index()];
  for (int warp = 0; warp < kWarps; ++warp) places[warp][threadIdx.x] = 0;
  __syncthreads();
#pragma unroll 8
  for (int i = begin + lane_index(); i < end; i += kWarp)
    atomicAdd(own_places + entries[i].digit(pass.shift), 1);

  const int* tallies = pass.tallies + clouds.item() * clouds.parts * kDigits + threadIdx.x;
  const int own_part = clouds.part();
  int in_cloud = 0, place = 0;
#pragma unroll 16
  for (int part = 0; part < clouds.parts; ++part) {
    in_cloud += tallies[part * kDigits];
    place += part < own_part ? tallies[part * kDigits] : 0;
  }
  place += block_scan(in_cloud).before;
  for (int warp = 0; warp < kWarps; ++warp) {
    const int tally = places[warp][threadIdx.x];
    places[warp][threadIdx.x] = place;
    place += tally;
  }
  __syncthreads();

  Entry* moved = pass.to + clouds.item() * clouds.count;
  for (int start = begin; start < end; start += kWarp) {
    const bool exists = start + lane_index() < end;
    const Entry entry = entries[exists ? start + lane_index() : start];
    const int digit = entry.digit(pass.shift);
    const Word alike = __match_any_sync(kAllLanes, exists ? digit : -1);
    const int at = own_places[digit] + __popc(alike & low_bits(lane_index()));
    __syncwarp();
    if (exists) moved[at] = entry;
    if (exists && alike >> lane_index() == 1) own_places[digit] = at + 1;
    __syncwarp();
  }
}

struct Level {
  int64_t batch;
  int width, children;  // In each cloud.
  TreeNode* nodes;
  const TreeNode* below;  // Null for the leaves, whose children are these points:
  const Entry* order;
  const Point* points;
  SortedPoint* sorted;
};

// A warp for each node.
__global__ void bound_nodes(const Level level) {
  const int64_t item = warp_in_grid() / level.width;
  if (item >= level.batch) return;
  const int child = int(thread_in_grid() - item * level.width * kWarp);
  TreeNode node{{}, kNoIndex};
  if (level.below) {
    if (child < level.children) node = level.below[item * level.children + child];
  } else {
    if (child < level.children) {
      const int index = level.order[item * level.children + child].index;
      const Point p = level.points[item * level.children + index];
      if (is_present(p)) node = {{p, p}, index};
    }
    level.sorted[thread_in_grid()] = {node.box.low, node.lowest_index};
  }
  node = {warp_box(node.box), warp_min(node.lowest_index)};
  if (lane_index() == 0) level.nodes[warp_in_grid()] = node;
}

}  // namespace

PointTree::PointTree(int64_t batch, int64_t count, Workspace& workspace)
    : batch(batch), count(int(count)), padded(int(round_up(count, kPadding))) {
  sorted = workspace.take<SortedPoint>(batch * padded);
  for (int width = padded; width > kWarp && levels < kMaxLevels; ++levels) {
    widths[levels] = width = ceil_div(width, kWarp);
    nodes[levels] = workspace.take<TreeNode>(batch * width);
  }
  sorting_memory_ = workspace.take<char>(0);
  Pass::first(batch, this->count, workspace);
}

void PointTree::build(const Point* points, const CudaLaunch& launch) const {
  Workspace workspace(sorting_memory_);
  Pass pass = Pass::first(batch, count, workspace);
  pass.points = points;
  const Grid grid{batch * pass.clouds.parts, kDigits};
  launch_kernel(find_cells, grid, launch, pass);
  for (; pass.shift < kWordBits; pass.shift += kDigitBits, std::swap(pass.from, pass.to)) {
    launch_kernel(tally_digits, grid, launch, pass);
    launch_kernel(move_entries, grid, launch, pass);
  }
  for (int i = 0; i < levels; ++i) {
    const Level level{batch,
                      widths[i],
                      i ? widths[i - 1] : count,
                      nodes[i],
                      i ? nodes[i - 1] : nullptr,
                      pass.from,
                      points,
                      sorted};
    launch_kernel(bound_nodes, grid_of_warps(batch * level.width), launch, level);
  }
}

}  // namespace edge3d
