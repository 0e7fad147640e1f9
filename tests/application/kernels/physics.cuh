#pragma once

#define GRAVITY 10.0f

struct Params {
    float dt;
    int n;
};
