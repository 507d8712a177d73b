! fortran_module SECONDS - a module procedure whose parallel loop spins in another.
module heat_solver
contains
  subroutine relax(seconds)
    include 'spin.inc'
  end subroutine

  subroutine sweep(seconds)
    double precision, intent(in) :: seconds
    integer :: row

    !$omp parallel do num_threads(2)
    do row = 1, 2
      call relax(seconds)
    end do
  end subroutine
end module

program fortran_module
  use heat_solver
  character(32) :: argument
  double precision :: seconds

  call get_command_argument(1, argument)
  read (argument, *) seconds
  call sweep(seconds)
end program
