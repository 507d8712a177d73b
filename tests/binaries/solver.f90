! solver.f90 - a procedure in a module, and one outside any.
module heat_solver
contains
  subroutine relax_grid(x)
    real :: x
    x = x / 2
  end subroutine
end module

subroutine outside(x)
  real :: x
  x = x + 1
end subroutine
