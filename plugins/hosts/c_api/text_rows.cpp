// The plain rows that are nearly all of any text cloud. edge3d/io judges everything else.
#include <algorithm>
#include <charconv>
#include <cstdint>
#include <iterator>

#include "hosts/c_api/edge3d_ops.h"

namespace {

constexpr double kPowersOfTen[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                   1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

class Cursor {
 public:
  Cursor(const char* text, int64_t size, char delimiter)
      : at_(text), end_(text + size), delimiter_(delimiter) {}

  const char* position() const { return at_; }
  bool is_spent() const { return at_ == end_; }

  void skip_spaces() {
    while (next() == ' ' || (next() == '\t' && delimiter_ != '\t')) ++at_;
  }

  bool take_line_end() {
    if (next() == '\r' && at_ + 1 < end_ && at_[1] == '\n') ++at_;
    if (next() != '\n') return false;
    at_ += at_ < end_;
    return true;
  }

  // After a value, up to the next one.
  bool take_separator(const char* value_end) {
    if (!delimiter_) return at_ > value_end;
    if (next() != delimiter_) return false;
    ++at_;
    skip_spaces();
    return true;
  }

  // Stops at what it cannot pass, which is then no separator.
  void skip_value() {
    const char stop = delimiter_ ? delimiter_ : ' ';
    while (uint8_t(next()) >= ' ' && next() != stop && next() != '"' && next() != '#') ++at_;
  }

  bool take_number(double& value) {
    const char* start = at_;
    const bool is_negative = next() == '-';
    at_ += is_negative;
    uint64_t mantissa = 0;
    const auto take_digits = [&] {
      const char* first = at_;
      for (uint8_t digit; (digit = next() - '0') < 10; ++at_) mantissa = mantissa * 10 + digit;
      return size_t(at_ - first);
    };
    const size_t whole = take_digits();
    at_ += next() == '.';
    const size_t decimals = take_digits(), digits = whole + decimals;
    // Both operands are then exact, so the division's one rounding gives the nearest double.
    if (0 < digits && digits < std::size(kPowersOfTen) && (next() | 0x20) != 'e') {
      const double signs[] = {1, -1};
      value = double(int64_t(mantissa)) / kPowersOfTen[decimals] * signs[is_negative];
      return true;
    }
    const auto [after, error] = std::from_chars(start, end_, value);
    at_ = after;
    return error == std::errc();
  }

 private:
  char next() const { return at_ < end_ ? *at_ : '\n'; }

  const char* at_;
  const char* const end_;
  const char delimiter_;
};

constexpr int kMostColumns = 256;

}  // namespace

int64_t edge3d_read_rows(const char* text, int64_t size, char delimiter, const int* columns,
                         int column_count, int width, double* values, int64_t most_rows,
                         int64_t* used) {
  int slots[kMostColumns];  // Where in a row of `values` each column goes, if anywhere.
  std::ranges::fill(slots, -1);
  for (int i = 0; i < column_count; ++i) {
    if (columns[i] < 0 || columns[i] >= kMostColumns || slots[columns[i]] >= 0) return -1;
    slots[columns[i]] = i;
    width = std::max(width, columns[i] + 1);
  }
  Cursor cursor(text, size, delimiter);
  int64_t rows = 0;
  while (rows < most_rows && !cursor.is_spent()) {
    cursor.skip_spaces();
    if (cursor.take_line_end()) continue;
    for (int column = 0;; ++column) {
      if (column >= kMostColumns || slots[column] < 0) {
        cursor.skip_value();
      } else if (!cursor.take_number(values[rows * column_count + slots[column]])) {
        return -1;
      }
      const char* value_end = cursor.position();
      cursor.skip_spaces();
      if (cursor.take_line_end()) {
        if (column + 1 < width) return -1;
        break;
      }
      if (!cursor.take_separator(value_end)) return -1;
    }
    ++rows;
  }
  *used = cursor.position() - text;
  return rows;
}
