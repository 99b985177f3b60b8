#include "runtime/checksums.h"

#include "runtime/libraries.h"

namespace edge3d {

std::string sha256(std::string_view bytes) {
  unsigned char digest[32];
  using Sha256 = unsigned char*(const void*, size_t, unsigned char*);
  static const auto hash = openssl().function<Sha256>("SHA256");
  hash(bytes.data(), bytes.size(), digest);
  std::string hex;
  for (const unsigned char byte : digest)
    hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return hex;
}

uint32_t crc32(std::string_view bytes) {
  uint32_t table[256], crc = ~0u;
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t& entry = table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit) entry = entry >> 1 ^ (entry & 1) * 0xEDB88320u;
  }
  for (const unsigned char byte : bytes) crc = table[(crc ^ byte) & 255] ^ crc >> 8;
  return ~crc;
}

}  // namespace edge3d
