#pragma once

#include "apps/onnx-run/conform/report.h"
#include "apps/onnx-run/conform/subject.h"

// The three groups of checks.
namespace ferrite::conform {

// The rules of ferrite_provider.h and steps.fbs.
void CheckRules(const Subject& subject, plugin::Device& device, Report& report);
// Every operation of the kernel language at every type, against the interpreter.
void CheckKernels(plugin::Device& device, Report& report);
// Operators through the C API, against the reference provider. This reaches native code.
void CheckOperators(const Subject& subject, Report& report);

// Whether the library accepts the request's options with this provider.
Status OpenSession(const Subject& subject);

}  // namespace ferrite::conform
