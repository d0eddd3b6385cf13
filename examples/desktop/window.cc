// A window that reads the digit you draw: desktop examples/demo/digits.onnx [COPIES]
// All that concerns Ferrite is in reader.cc.

#include <X11/Xlib.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "reader.h"

namespace {

struct Box {
  int x, y, width, height;

  bool Contains(int px, int py) const {
    return px >= x && px < x + width && py >= y && py < y + height;
  }
};

constexpr int kCell = 16;
constexpr Box kWhole = {0, 0, 560, 360};
constexpr Box kCanvas = {16, 16, kSide* kCell, kSide* kCell};
constexpr Box kChart = {312, 16, 232, 256};
constexpr Box kRead = {16, 288, 80, 28};
constexpr Box kCancel = {104, 288, 80, 28};
constexpr Box kClear = {192, 288, 80, 28};
constexpr Box kBar = {296, 294, 248, 16};
constexpr unsigned long kPaper = 0xF4F1EC, kWhite = 0xFFFFFF, kInk = 0x202020, kFaint = 0xD8D3CA,
                        kRust = 0xB7410E;

class App {
 public:
  App(Display* display, const char* model, int copies, int wake)
      : display_(display),
        window_(XCreateSimpleWindow(display, DefaultRootWindow(display), 0, 0, kWhole.width,
                                    kWhole.height, 0, kInk, kPaper)),
        frame_(XCreatePixmap(display, window_, kWhole.width, kWhole.height,
                             DefaultDepth(display, DefaultScreen(display)))),
        pen_(DefaultGC(display, DefaultScreen(display))),
        closing_(XInternAtom(display, "WM_DELETE_WINDOW", False)),
        wake_(wake),
        reader_(model, copies, [wake] { eventfd_write(wake, 1); }) {
    XSetWMProtocols(display, window_, &closing_, 1);
    XSelectInput(display, window_, ExposureMask | ButtonPressMask | Button1MotionMask);
    XMapWindow(display, window_);
  }

  // Sleeps until the user or the worker does something.
  void Run() {
    for (;;) {
      while (XPending(display_) != 0) {
        XEvent event;
        XNextEvent(display_, &event);
        if (event.type == ClientMessage) return;
        if (event.type == ButtonPress) Click(event.xbutton.x, event.xbutton.y);
        if (event.type == MotionNotify) Paint(event.xmotion.x, event.xmotion.y);
      }
      Draw(reader_.state());
      pollfd sources[] = {{ConnectionNumber(display_), POLLIN, 0}, {wake_, POLLIN, 0}};
      if (XPending(display_) == 0) poll(sources, 2, -1);
      eventfd_t ignored = 0;
      eventfd_read(wake_, &ignored);
    }
  }

 private:
  void Click(int x, int y) {
    if (kRead.Contains(x, y)) reader_.Start(picture_);
    if (kCancel.Contains(x, y)) reader_.Cancel();
    if (kClear.Contains(x, y)) picture_ = {};
    Paint(x, y);
  }

  // The pen is two cells wide.
  void Paint(int x, int y) {
    if (!kCanvas.Contains(x, y)) return;
    for (const int down : {-kCell / 2, kCell / 2}) {
      for (const int right : {-kCell / 2, kCell / 2}) {
        picture_[std::min((y + down - kCanvas.y) / kCell, kSide - 1)]
                [std::min((x + right - kCanvas.x) / kCell, kSide - 1)] = 1;
      }
    }
  }

  void Draw(const Reader::State& state) {
    Fill(kWhole, kPaper);
    Fill(kCanvas, kWhite);
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) {
        if (picture_[y][x] > 0)
          Fill({kCanvas.x + x * kCell, kCanvas.y + y * kCell, kCell, kCell}, kInk);
      }
    }
    for (int digit = 0; digit < 10; ++digit) {
      const Box row = {kChart.x, kChart.y + digit * 26 + 3, kChart.width, 16};
      Write(row.x - 16, row.y + 12, std::to_string(digit), kInk);
      Meter(row, state.shares[digit], kRust);
    }
    Button(kRead, "Read", true);
    Button(kCancel, "Cancel", state.busy);
    Button(kClear, "Clear", true);
    Meter(kBar, state.progress, kInk);
    Write(kRead.x, 342, state.message, kInk);
    XCopyArea(display_, frame_, window_, pen_, 0, 0, kWhole.width, kWhole.height, 0, 0);
    XStoreName(display_, window_, ("Digits: " + state.message).c_str());
  }

  void Button(Box box, const std::string& label, bool enabled) {
    Fill(box, enabled ? kRust : kFaint);
    Write(box.x + box.width / 2 - 3 * static_cast<int>(label.size()), box.y + 18, label, kWhite);
  }

  void Meter(Box box, double fraction, unsigned long colour) {
    Fill(box, kFaint);
    Fill({box.x, box.y, static_cast<int>(box.width * fraction), box.height}, colour);
  }

  void Fill(Box box, unsigned long colour) {
    XSetForeground(display_, pen_, colour);
    XFillRectangle(display_, frame_, pen_, box.x, box.y, box.width, box.height);
  }

  void Write(int x, int y, const std::string& text, unsigned long colour) {
    XSetForeground(display_, pen_, colour);
    XDrawString(display_, frame_, pen_, x, y, text.data(), static_cast<int>(text.size()));
  }

  Display* display_;
  Window window_;
  Pixmap frame_;
  GC pen_;
  Atom closing_;
  int wake_;
  Picture picture_ = {};
  Reader reader_;
};

}  // namespace

int main(int argc, char** argv) {
  Display* display = XOpenDisplay(nullptr);
  if (display == nullptr) {
    std::cerr << "cannot open a display\n";
    return 1;
  }
  const int copies = argc > 2 ? std::max(1, std::atoi(argv[2])) : 100'000;
  const int wake = eventfd(0, EFD_NONBLOCK);
  App(display, argc > 1 ? argv[1] : "digits.onnx", copies, wake).Run();
  close(wake);
  XCloseDisplay(display);
}
