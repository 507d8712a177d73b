! spin.inc - the body of a Fortran procedure that burns `seconds` of the process's CPU time.
double precision, intent(in) :: seconds
double precision :: began, now
integer, volatile :: counter
integer :: i

call cpu_time(began)
now = began
do while (now - began < seconds)
  do i = 1, 100000
    counter = i
  end do
  call cpu_time(now)
end do
