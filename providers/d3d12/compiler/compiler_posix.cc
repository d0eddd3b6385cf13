// The compiler, in helper processes that stay alive under Wine.

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <system_error>
#include <vector>

#include "core/base/shared_library.h"
#include "providers/d3d12/compiler/compiler.h"
#include "providers/d3d12/compiler/helper/protocol.h"

namespace ferrite::hlsl {
namespace {

namespace fs = std::filesystem;

constexpr int kPollMilliseconds = 500;

Status CannotStart(int error) {
  return absl::UnavailableError(absl::StrCat("cannot start 'wine', which runs the HLSL compiler: ",
                                             std::generic_category().message(error)));
}

// One process, which compiles one shader at a time. It leaves when its socket closes.
class Helper {
 public:
  static StatusOr<std::unique_ptr<Helper>> Start(std::string program, const std::string& library) {
    // All is allocated first, so that nothing throws while a descriptor has no owner.
    std::unique_ptr<Helper> helper(new Helper);
    std::string wine = "wine";
    std::string windows_path = "Z:" + library;
    // Unlike a pipe, a socket can be written to without the risk of SIGPIPE.
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return CannotStart(errno);
    helper->socket_ = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    char* const arguments[] = {wine.data(), program.data(), windows_path.data(), nullptr};
    const int error =
        posix_spawnp(&helper->process_, wine.c_str(), &actions, nullptr, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0) return CannotStart(error);
    return helper;
  }

  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper() {
    if (socket_ < 0) return;
    shutdown(socket_, SHUT_RDWR);
    close(socket_);
    if (process_ > 0) waitpid(process_, nullptr, 0);
  }

  // False if the process has gone.
  bool Ask(std::string_view source, bool optimise, helper::Reply& reply, std::string& bytes) {
    const helper::Request request = {optimise, static_cast<uint32_t>(source.size())};
    if (!Send({reinterpret_cast<const char*>(&request), sizeof(request)}) || !Send(source) ||
        !Receive(reinterpret_cast<char*>(&reply), sizeof(reply)) ||
        reply.kind > helper::Reply::kNoCompiler) {
      return false;
    }
    bytes.resize(reply.size);
    return Receive(bytes.data(), bytes.size());
  }

 private:
  Helper() = default;

  // Wine's services may inherit the other end, so an open socket does not show that it lives.
  bool Await(int16_t event) {
    pollfd watched = {.fd = socket_, .events = event};
    while (poll(&watched, 1, kPollMilliseconds) <= 0) {
      if (process_ == 0) return false;
      if (waitpid(process_, nullptr, WNOHANG) > 0 || kill(process_, 0) != 0) process_ = 0;
    }
    return true;
  }

  bool Send(std::string_view bytes) {
    while (!bytes.empty() && Await(POLLOUT)) {
      const ssize_t sent = send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent <= 0) return false;
      bytes.remove_prefix(sent);
    }
    return bytes.empty();
  }

  bool Receive(char* bytes, size_t size) {
    while (size > 0 && Await(POLLIN)) {
      const ssize_t received = recv(socket_, bytes, size, MSG_DONTWAIT);
      if (received <= 0) return false;
      bytes += received;
      size -= received;
    }
    return size == 0;
  }

  int socket_ = -1;
  pid_t process_ = 0;
};

// Keeps as many helpers as have been needed at once.
class WineCompiler final : public Compiler {
 public:
  WineCompiler(std::string program, std::string library, std::string identity)
      : program_(std::move(program)),
        library_(std::move(library)),
        identity_(std::move(identity)) {}

  std::string Identity() const override { return identity_; }

  StatusOr<std::string> Compile(std::string_view source, bool optimise) override {
    std::unique_ptr<Helper> helper = TakeIdle();
    helper::Reply reply = {};
    std::string bytes;
    // An idle one may have been ended since it last answered.
    if (helper == nullptr || !helper->Ask(source, optimise, reply, bytes)) {
      FERRITE_ASSIGN(helper, Helper::Start(program_, library_));
      if (!helper->Ask(source, optimise, reply, bytes)) {
        return absl::UnavailableError(
            absl::StrCat("the HLSL compiler stopped without an answer: wine ", program_));
      }
    }
    if (reply.kind == helper::Reply::kNoCompiler) {
      return Missing(absl::StrCat("Wine cannot load a compiler from '", library_, "'"));
    }
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(helper));
    if (reply.kind == helper::Reply::kErrors) return Rejected(bytes);
    return bytes;
  }

 private:
  std::unique_ptr<Helper> TakeIdle() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Helper> helper = std::move(idle_.back());
    idle_.pop_back();
    return helper;
  }

  const std::string program_;
  const std::string library_;
  const std::string identity_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Helper>> idle_;
};

// It lies beside the plugin, which in a test program means in ../lib.
StatusOr<std::string> FindHelper() {
  FERRITE_ASSIGN(const fs::path folder, SharedLibrary::PinOwnAndLocate());
  std::error_code error;
  for (const fs::path& candidate : {folder, folder / ".." / "lib"}) {
    const fs::path program = candidate / "ferrite_hlsl_helper.exe";
    if (fs::exists(program, error)) return program.string();
  }
  return absl::UnavailableError(absl::StrCat(
      "the HLSL compiler's helper, ferrite_hlsl_helper.exe, is missing from ", folder.string()));
}

}  // namespace

StatusOr<std::unique_ptr<Compiler>> OpenCompiler() {
  const char* library = std::getenv("FERRITE_HLSL_COMPILER");
  if (library == nullptr) return Missing("set FERRITE_HLSL_COMPILER to its path");
  FERRITE_ASSIGN(std::string identity, IdentityOf(library));
  FERRITE_ASSIGN(std::string program, FindHelper());
  return std::make_unique<WineCompiler>(std::move(program), fs::absolute(library).string(),
                                        std::move(identity));
}

}  // namespace ferrite::hlsl
