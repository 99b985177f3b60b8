#include "runtime/feeding.h"

#include <cmath>

#include "core/object_checks.h"
#include "core/operator.h"
#include "core/points.h"
#include "cpu/scratch.h"
#include "runtime/elements.h"

namespace edge3d {
namespace {

template <class T>
T* reserve(Storage& storage, size_t count) {
  if (storage.size() < count * sizeof(T)) storage.resize(count * sizeof(T));
  return reinterpret_cast<T*>(storage.data());
}

// Where a cloud input keeps its values.
struct CloudLayout {
  CloudLayout(const Port& port, size_t points)
      : points(points),
        channels(port.fields.size()),
        point_step(port.layout == "BNC" ? channels : 1),
        channel_step(port.layout == "BNC" ? 1 : points) {}

  size_t points, channels, point_step, channel_step;
};

PointField field_of(const Cloud& cloud, std::string_view name) {
  if (const size_t axis = name.size() == 1 ? name[0] - 'x' : 3; axis < 3)
    return {name, static_cast<const char*>(cloud.xyz) + axis * sizeof(float)};
  const std::span fields(cloud.fields, cloud.fields ? cloud.field_count : 0);
  const auto found = std::ranges::find(fields, name, &PointField::name);
  require(found != fields.end() && found->first, "the engine takes each point's ", name,
          ". Add it to the cloud's fields.");
  return *found;
}

// An intensity left on its sensor's scale would give a confident, wrong answer.
void check_share(const PointField& field, float largest) {
  const bool is_share = field.name == "intensity" || field.name == "red" || field.name == "green" ||
                        field.name == "blue";
  require(!is_share || largest < 2, "the engine takes ", field.name,
          " from 0 to 1, and it reaches ", int64_t(lesser(largest, 1e18f)),
          ". Set the field's scale, such as 1 / 255.f.");
}

void copy_field(const Cloud& cloud, const PointField& field, size_t step, float* target) {
  float largest = 0;
  with_type(field.type, field.name, [&]<class T>(T) {
    for (size_t i = 0; i < cloud.count; ++i) {
      const float value = float(load_unaligned<T>(field.first, i * cloud.stride)) * field.scale;
      target[i * step] = value;
      if (value > largest && value < kInfinity) largest = value;
    }
  });
  check_share(field, largest);
}

// Fills the rest up with absent points.
void pack(const Port& port, const Cloud& cloud, const CloudLayout& layout, float* target) {
  size_t channel = 0;
  if (layout.channel_step == 1 && layout.channels >= 3 && port.fields[0] == "x" &&
      port.fields[1] == "y" && port.fields[2] == "z") {
    for (size_t i = 0; i < cloud.count; ++i) {
      std::memcpy(target + i * layout.point_step,
                  static_cast<const char*>(cloud.xyz) + i * cloud.stride, sizeof(Point));
    }
    channel = 3;
  }
  for (; channel < layout.channels && cloud.count > 0; ++channel) {
    copy_field(cloud, field_of(cloud, port.fields[channel]), layout.point_step,
               target + channel * layout.channel_step);
  }
  for (size_t i = cloud.count; i < layout.points; ++i) {
    for (size_t c = 0; c < layout.channels; ++c)
      target[i * layout.point_step + c * layout.channel_step] = kNaN;
  }
}

// A sweep in which nothing returned has an answer: no objects.
bool may_be_empty(const Port& port) { return port.is_sweep && port.absent_rows_safe; }

NamedTensor packed_clouds(const Port& port, std::span<const Cloud> clouds, Storage& storage) {
  require(port.type == ElementType::kFloat32, port.name, " is not float32. Pass a NamedTensor.");
  size_t points = 1;
  for (const Cloud& cloud : clouds) {
    require(cloud.count > 0 ? cloud.xyz != nullptr : may_be_empty(port),
            "a cloud is empty. Leave it out.");
    require(cloud.count <= kMaxPoints, "a cloud may have at most ", kMaxPoints, " points");
    require(cloud.stride >= sizeof(Point) || cloud.count == 0,
            "a cloud's stride is in bytes, and at least 12");
    require(port.absent_rows_safe || cloud.count == clouds[0].count,
            "this model takes no absent points, so a batch's clouds must be of one size");
    points = std::max(points, cloud.count);
  }
  const CloudLayout layout(port, points);
  float* values = reserve<float>(storage, clouds.size() * points * layout.channels);
  for (size_t i = 0; i < clouds.size(); ++i)
    pack(port, clouds[i], layout, values + i * points * layout.channels);
  TensorShape shape{int64_t(clouds.size()), int64_t(points), int64_t(layout.channels)};
  if (port.layout == "BCN") std::swap(shape[1], shape[2]);
  return {port.name, values, shape};
}

bool is_one_hot(const Port& port) {
  return std::any_of(port.shape.begin() + 1, port.shape.end(), [](int64_t n) { return n != 1; });
}

int64_t category_index(const Port& port, std::string_view name) {
  if (name.empty() && port.default_category) return *port.default_category;
  const auto found = std::ranges::find(port.categories, name);
  if (found != port.categories.end()) return found - port.categories.begin();
  std::string known;
  for (const std::string& category : port.categories)
    known += (known.empty() ? "" : ", ") + category;
  fail("the engine has no category '", name, "'. Give the cloud one of: ", known, ".");
}

template <class NameOf>
NamedTensor encoded_categories(const Port& port, size_t batch, const NameOf& name_of,
                               Storage& storage) {
  const bool one_hot = is_one_hot(port);
  const size_t width = one_hot ? port.categories.size() : 1;
  with_type(port.type, port.name, [&]<class T>(T) {
    T* values = reserve<T>(storage, batch * width);
    for (size_t item = 0; item < batch; ++item) {
      const int64_t index = category_index(port, name_of(item));
      for (size_t i = 0; i < width; ++i) *values++ = T(one_hot ? int64_t(i) == index : index);
    }
  });
  NamedTensor tensor(port.name, storage.data(), port.shape, port.type);
  tensor.shape[0] = batch;
  return tensor;
}

void check_form(const Port& port, const NamedTensor& tensor) {
  require(tensor.type == port.type, port.name, " must be ", kind_of(port.type).name, ", not ",
          kind_of(tensor.type).name, ".");
  require(tensor.shape.size() <= TensorShape::kMaxAxes, "a tensor may have at most ",
          TensorShape::kMaxAxes, " axes");
  bool fits = tensor.shape.size() == port.shape.size();
  double count = 1;
  for (size_t axis = 0; fits && axis < port.shape.size(); ++axis) {
    fits = port.shape[axis] < 0 || port.shape[axis] == tensor.shape[axis];
    count *= double(std::max<int64_t>(tensor.shape[axis], 0));
  }
  if (!fits) {
    fail("the engine takes ", port.name, " as ", shape_text(port.shape), ", not ",
         shape_text(tensor.shape), ".");
  }
  require(tensor.data && count > 0, port.name, " is empty. Skip this frame.");
  require(count < 0x1p40, port.name, " is too large. Check its shape.");
}

void check_categories(const Port& port, const NamedTensor& tensor) {
  with_type(port.type, port.name, [&]<class T>(T) {
    for (int64_t item = 0; item < tensor.shape[0]; ++item) {
      const auto index = int64_t(load_unaligned<T>(tensor.data, item * sizeof(T)));
      require(size_t(index) < port.categories.size() || index == port.default_category, port.name,
              " has no category ", index, ". Give an index below ", port.categories.size(), ".");
    }
  });
}

void check_rows(const Port& port, const float* values, size_t batch, const CloudLayout& layout) {
  for (size_t cloud = 0; cloud < batch; ++cloud, values += layout.points * layout.channels) {
    const auto is_finite = [&](size_t point) {
      for (size_t c = 0; c < layout.channels; ++c) {
        if (!std::isfinite(values[point * layout.point_step + c * layout.channel_step]))
          return false;
      }
      return true;
    };
    size_t present = 0;
    for (size_t i = 0; i < layout.points && !(present && port.absent_rows_safe); ++i)
      present += is_finite(i);
    require(present > 0, "cloud ", cloud, " has no finite point. Leave it out.");
    require(present == layout.points || port.absent_rows_safe, "cloud ", cloud,
            " has points that are not finite, which this model does not ignore. Remove them.");
  }
}

void check_clouds(const Port& port, const NamedTensor& tensor) {
  const auto* values = static_cast<const float*>(tensor.data);
  const size_t batch = tensor.shape[0];
  const CloudLayout layout(port, tensor.shape[port.layout == "BNC" ? 1 : 2]);
  if (!may_be_empty(port)) check_rows(port, values, batch, layout);
  if (!port.is_centred) return;
  const auto* points = reinterpret_cast<const Point*>(values);
  if (layout.channels > 3) {
    thread_local Scratch<Point> scratch;
    Point* alone = scratch.reserve(batch * layout.points);
    for (size_t i = 0; i < batch * layout.points; ++i)
      alone[i] = load_unaligned<Point>(values + i * layout.channels, 0);
    points = alone;
  }
  check_objects(points, batch, layout.points, port.grid_side);
}

}  // namespace

NamedTensor from_clouds(const Port& port, std::span<const Cloud> clouds, Storage& storage) {
  if (port.is_cloud()) return packed_clouds(port, clouds, storage);
  require(!port.categories.empty(), "the engine's ", port.name,
          " is neither a cloud nor a category. Pass each input as a NamedTensor.");
  return encoded_categories(
      port, clouds.size(), [&](size_t i) { return clouds[i].category; }, storage);
}

NamedTensor from_tensors(const Port& port, std::span<const NamedTensor> given, Storage& storage) {
  const auto found = std::ranges::find(given, port.name, &NamedTensor::name);
  if (found != given.end()) return *found;
  require(port.default_category.has_value(), "the engine needs its input ", port.name, " too.");
  const int64_t batch = !given.empty() && given[0].shape.size() ? given[0].shape[0] : 1;
  require(batch > 0, "the batch is empty. Skip this frame.");
  return encoded_categories(port, batch, [](size_t) { return std::string_view(); }, storage);
}

void check_input(const Port& port, const NamedTensor& tensor) {
  check_form(port, tensor);
  if (!port.categories.empty() && !is_one_hot(port)) check_categories(port, tensor);
  if (port.is_cloud() && port.type == ElementType::kFloat32) check_clouds(port, tensor);
}

}  // namespace edge3d
