// The kit for writing a provider in C++20. It is all in headers, and links nothing.
#pragma once

#include <ferrite_provider.h>

#include <ferrite_provider/errors.hpp>
#include <ferrite_provider/language.hpp>
#include <ferrite_provider/read.hpp>
#include <ferrite_provider/run.hpp>
#include <ferrite_provider/steps.hpp>
