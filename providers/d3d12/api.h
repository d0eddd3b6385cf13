#pragma once

// Direct3D 12's declarations, from Windows or from vkd3d.

// Other compilers than Microsoft's return structures differently unless they are told.
#ifndef _MSC_VER
#define WIDL_EXPLICIT_AGGREGATE_RETURNS
#endif

#ifdef _WIN32
#include <d3d12.h>
#else
#define NOMINMAX
#include <vkd3d_windows.h>
// The header above must come first.
#include <vkd3d_d3d12.h>
#undef interface
#endif

#include <memory>
#include <string_view>

#include "core/base/status.h"

namespace ferrite::d3d12 {

struct Releaser {
  void operator()(IUnknown* object) const { object->Release(); }
};

template <typename T>
using Com = std::unique_ptr<T, Releaser>;

// The last argument of a function that makes an object, which `owner` then holds.
template <typename T>
class Out {
 public:
  explicit Out(Com<T>& owner) : owner_(owner) {}
  Out(const Out&) = delete;
  Out& operator=(const Out&) = delete;
  ~Out() { owner_.reset(made_); }

  operator T**() { return &made_; }
  operator void**() { return reinterpret_cast<void**>(&made_); }

 private:
  Com<T>& owner_;
  T* made_ = nullptr;
};

// DXGI_ERROR_DEVICE_REMOVED, which vkd3d does not declare.
inline constexpr auto kDeviceRemoved = static_cast<HRESULT>(0x887A0005);

// A failure reads "cannot `action`: cause".
Status ToStatus(HRESULT result, std::string_view action);

// `reason` is what GetDeviceRemovedReason gave.
Status Removed(HRESULT reason, std::string_view action);

}  // namespace ferrite::d3d12
