#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace edge3d {

// In hexadecimal. It loads OpenSSL.
std::string sha256(std::string_view bytes);

// As zlib's. A native plan has this one, because OpenSSL takes more memory than its engine.
uint32_t crc32(std::string_view bytes);

}  // namespace edge3d
