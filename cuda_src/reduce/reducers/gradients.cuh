// The gradients of softmax and log_softmax. The input is the gradient for Y, the forward result.
#include "reduce/reducers/accumulate.cuh"
#include "reduce/reducers/exponentials.cuh"

template <class Input>
using RealSum = Accumulate<Input, Rule::add, Real, Real>;

template <class Input>
struct SoftmaxBackward : RealSum<Input> {
  using RealSum<Input>::RealSum;

  template <class Items, int COUNT>
  DEVICE void absorb(typename RealSum<Input>::State& state, Items batch,
                     const Real (&gradients)[COUNT]) {
    Real terms[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      terms[i] = exact_multiply(gradients[i], batch[i].template get<Y, Real>());
    }
    RealSum<Input>::absorb(state, batch, terms);
  }
  DEVICE Real emit(const Item& item, Real gradient) const {
    return exact_multiply(item.get<Y, Real>(), exact_subtract(gradient, this->total()));
  }
};

template <class Input>
struct LogSoftmaxBackward : RealSum<Input> {
  using RealSum<Input>::RealSum;

  DEVICE Real emit(const Item& item, Real gradient) const {
    Real root = root_of_exponential(item.get<Y, Real>());
    return exact_fma(exact_multiply(this->total(), root), -root, gradient);
  }
};
