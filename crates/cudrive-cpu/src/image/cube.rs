//! The geometry of a cube map: which face a direction points at, and which faces are neighbours.

/// For each face, the axis and sign of its outward direction, of its `s`, and of its `t`.
const FACES: [[(usize, i8); 3]; 6] = [
    [(0, 1), (2, -1), (1, -1)],
    [(0, -1), (2, 1), (1, -1)],
    [(1, 1), (0, 1), (2, 1)],
    [(1, -1), (0, 1), (2, -1)],
    [(2, 1), (0, 1), (1, -1)],
    [(2, -1), (0, -1), (1, -1)],
];

/// The face that a direction points at. A tie goes to the later axis.
pub(super) fn face_of(direction: [f32; 3]) -> usize {
    let [x, y, z] = direction.map(f32::abs);
    let axis = if z >= x && z >= y { 2 } else { usize::from(y >= x) };
    2 * axis + usize::from(direction[axis] < 0.0)
}

/// A vector's components along a face's outward direction, `s` and `t`.
fn on_face(face: usize, vector: [f32; 3]) -> [f32; 3] {
    FACES[face].map(|(axis, sign)| vector[axis] * f32::from(sign))
}

/// Where a direction meets a face, in normalised coordinates.
pub(super) fn project(face: usize, direction: [f32; 3]) -> [f32; 3] {
    let [major, s, t] = on_face(face, direction);
    let coordinate = |minor: f32| ((f64::from(minor * major.recip()) + 1.0) / 2.0) as f32;
    [coordinate(s), coordinate(t), 0.0]
}

/// How far those coordinates move when `gradient` is added to the direction. Past an edge of the
/// face, the next one counts as unfolded beside it.
pub(super) fn project_gradient(face: usize, direction: [f32; 3], gradient: [f32; 3]) -> [f32; 3] {
    let [major, s, t] = on_face(face, direction);
    let moved = on_face(face, [0, 1, 2].map(|axis| direction[axis] + gradient[axis]));
    let longest = moved.into_iter().map(f32::abs).fold(0.0, f32::max);
    let [height, mut next_s, mut next_t] = moved.map(|along| along / longest);
    *(if next_s.abs() == 1.0 { &mut next_s } else { &mut next_t }) *= 2.0 - height;
    [(next_s - s / major) / 2.0, (next_t - t / major) / 2.0, 0.0]
}

/// The face and texel that lie one step over an edge of `face`. Exactly one of the two indices is
/// outside it.
pub(super) fn across_edge(face: usize, [x, y]: [i64; 2], size: i64) -> (usize, [i64; 2]) {
    // In half texels from the cube's centre, faces lie at ±size, and their last texels at ±(size - 1).
    let (mut point, centred) = ([0; 3], |index: i64| (2 * index + 1 - size).clamp(-size, size));
    for ((axis, sign), along) in FACES[face].into_iter().zip([size - 1, centred(x), centred(y)]) {
        point[axis] = along * i64::from(sign);
    }
    let axis = point.iter().position(|along| along.abs() == size).unwrap_or_default();
    let next = 2 * axis + usize::from(point[axis] < 0);
    let [_, x, y] = FACES[next].map(|(axis, sign)| (point[axis] * i64::from(sign) + size - 1) / 2);
    (next, [x, y])
}
