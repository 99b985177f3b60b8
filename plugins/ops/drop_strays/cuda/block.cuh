// What a block does to its points, which are a whole object or a part of a sweep.
#pragma once

#include "cuda/greatest.cuh"
#include "ops/drop_strays/drop_strays.h"

namespace edge3d {
namespace {

constexpr int kFaces = 6;  // Of a box: the low ones, as negated coordinates, and the high ones.

using Faces = BlockGreatest<kFaces>;
using Distances = BlockGreatest<1>;

__device__ inline int count_present(const Point* points, int count) {
  int present = 0;
  for_each_point(points, count, [&](const Point& p, int) { present += is_present(p); });
  return block_sum(present);
}

__device__ inline void find_faces(const Point* points, int count, int rank, Faces& faces) {
  faces.find(rank, [&](const auto& use) {
    for_each_point(points, count, [&](const Point& p, int) {
      if (is_present(p)) use({-p.x, -p.y, -p.z, p.x, p.y, p.z});
    });
  });
}

__device__ inline Point centre_of(const Faces& faces, int rank) {
  const auto at = [&](int face) { return faces.of_rank(face, rank); };
  return Box{{-at(0), -at(1), -at(2)}, {at(3), at(4), at(5)}}.centre();
}

__device__ inline void find_distances(const Point* points, int count, const Point& centre, int rank,
                                      Distances& distances) {
  distances.find(rank, [&](const auto& use) {
    for_each_point(points, count, [&](const Point& p, int) {
      if (is_present(p)) use({squared_distance(p, centre)});
    });
  });
}

__device__ inline void write_unless_stray(const Point* points, int count, const Point& centre,
                                          int suspects, const Distances& distances, Point* kept) {
  const int rank = lane_index();
  const bool ends_cloud = 0 < rank && rank <= suspects &&
                          is_gap(distances.of_rank(0, rank - 1), distances.of_rank(0, rank));
  const float squared_reach =
      float_of(warp_min(ends_cloud ? bits_of(distances.of_rank(0, rank)) : kInfinityBits));
  for_each_point(points, count,
                 [&](const Point& p, int i) { kept[i] = unless_stray(p, centre, squared_reach); });
}

__device__ inline void drop_from_object(const DropStraysProblem& problem, const Point* points,
                                        Point* kept) {
  __shared__ Faces faces;
  __shared__ Distances distances;
  const int count = problem.count, suspects = problem.suspects(count_present(points, count));
  find_faces(points, count, suspects, faces);
  const Point centre = centre_of(faces, suspects);
  find_distances(points, count, centre, suspects, distances);
  write_unless_stray(points, count, centre, suspects, distances, kept);
}

}  // namespace
}  // namespace edge3d
